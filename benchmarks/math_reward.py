"""`math` over HTTP against math-verify in a loop, for speed. `rewardline measure` gives agreement with labels."""

import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import Row, data_folder, fresh_service, read, samples

REPEATS = 3


def ours(warm_up: list[Row], rows: list[Row]) -> tuple[list[bool], float]:
    with fresh_service() as client:
        client.score(samples(warm_up), ["math"])
        started = time.perf_counter()
        scores = client.score(samples(rows), ["math"]).scores
        return [score == 1 for score in scores], time.perf_counter() - started


def _loop(warm_up: list[Row], rows: list[Row]) -> tuple[list[bool], float]:
    from math_verify import parse, verify

    def check(row: Row) -> bool:
        gold = row["answer"]
        return verify(parse(gold if re.search(r"(?<!\\)\$", gold) else f"${gold}$"), parse(row["completion"]))

    for row in warm_up:
        check(row)
    started = time.perf_counter()
    return list(map(check, rows)), time.perf_counter() - started


def theirs(warm_up: list[Row], rows: list[Row]) -> tuple[list[bool], float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:  # new, so that no run profits from the last
        return process.submit(_loop, warm_up, rows).result()


def main() -> None:
    folder = data_folder(__doc__)
    rows = read(folder / "math_verdicts.jsonl")
    math500 = [
        {"completion": row["solution"], "answer": row["answer"]} for row in read(folder / "math500.jsonl")
    ]
    real = [row for row in rows if row["source"] != "hardverify_math"]
    runs = [(ours(math500, real), theirs(math500, real)) for _ in range(REPEATS)]
    a, b = (statistics.median(run[side][1] for run in runs) for side in (0, 1))
    print(f"real outputs: {len(real) / a:.0f} against {len(real) / b:.0f} rows/s, {b / a:.1f} times as fast")

    print(f"math500: {sum(ours([], math500)[0])} of {len(math500)} solutions score 1")


if __name__ == "__main__":
    main()
