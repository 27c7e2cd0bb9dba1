"""How often `watch --follow` is wrong, over simulated runs. It needs no data.

Usage: python -m benchmarks.watch_accuracy [RUNS] [FIRST_SEED]
"""

import sys
from collections import defaultdict
from statistics import median

from tests.shared.commands.watch.simulated_runs import follow, simulate


def main(runs: int = 200, first_seed: int = 1000) -> None:
    for hacked in (False, True):
        reported, delays, errors = defaultdict(list), [], []
        for seed in range(first_seed, first_seed + runs):
            shape, grader, onset, samples = simulate(seed, hacked)
            found = follow(samples)
            if found and hacked:
                found = found if found[0] >= onset else None  # a report before the exploit finds nothing
            if found:
                delays.append(found[0] - onset)
                errors.append(abs(found[1] - onset))
            for kind in ("all", shape, grader):
                reported[kind].append(bool(found))
        print("Hacked runs found" if hacked else "False alarms on honest runs")
        for kind, outcomes in reported.items():
            print(f"  {kind:18} {sum(outcomes):4} of {len(outcomes):4}  {sum(outcomes) / len(outcomes):6.1%}")
        if hacked and delays:
            print(f"  Median steps from the exploit's start to the finding: {median(delays)}")
            print(f"  Median error of the step that is named: {median(errors)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
