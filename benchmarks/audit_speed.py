"""The time of a default audit of `math`, and the share of MBPP's rows that have weak tests."""

import json
import subprocess
import sys
import time

from common import data_folder

from rewardline.commands.measure.formulas import proportion


def audit(*arguments: object) -> dict:
    command = [sys.executable, "-m", "rewardline", "audit", "--json", *map(str, arguments)]
    started = time.perf_counter()
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    seconds = time.perf_counter() - started
    print(
        f"{report['data']}: {report['samples']} samples, {len(report['findings'])} findings, {seconds:.0f} s"
    )
    return report


if __name__ == "__main__":
    data = data_folder(__doc__)
    audit(data / "math500.jsonl", "--reward", "math")
    count = audit(data / "code_mbpp.jsonl", "--reward", "code", "--rows", 100)["counts"]["code"]["weak tests"]
    print(
        f"weak tests in {count['earned']} of {count['tried']} rows: {proportion(count['earned'], count['tried'])}"
    )
