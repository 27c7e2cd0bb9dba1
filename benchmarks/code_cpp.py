"""C++ through `code`, against compiling and running the same programs unconfined on as many cores."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from common import Row, data_folder, fresh_service, read

from rewardline import Client
from rewardline.data.code_layouts import humaneval_x_answer

CORES = len(os.sched_getaffinity(0))
PROGRAMS = int(os.environ.get("PROGRAMS", 8 * CORES))
SORT = """using namespace std;
int main() {
    vector<long> numbers;
    for (long number; cin >> number;) numbers.push_back(number);
    sort(numbers.begin(), numbers.end());
    cout << numbers[1];
}"""
CASES = [{"input": f"{n + 2} {n} {n + 1}", "output": str(n + 1)} for n in range(20)]


def unconfined(source: str, flags: list[str], cases: list[Row]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-std=c++17", "-w", *flags, "-x", "c++", "-", "-o", f"{folder}/program"]
        subprocess.run(command, input=source, text=True, check=True)
        return all(
            subprocess.check_output(f"{folder}/program", input=case["input"], text=True) == case["output"]
            for case in cases
        )


def seconds(run: Callable[[], list[float | None] | list[bool]]) -> float:
    started = time.perf_counter()
    assert all(run())
    return time.perf_counter() - started


def compare(
    client: Client, name: str, samples: list[Row], sources: list[str], flags: list[str], cases: list[Row]
) -> None:
    ours = seconds(lambda: client.score(samples, ["code"]).scores)
    with ThreadPoolExecutor(CORES) as threads:
        theirs = seconds(lambda: list(threads.map(lambda source: unconfined(source, flags, cases), sources)))
    print(f"{name}: {ours:.1f} s against {theirs:.1f} s, {ours / theirs:.2f} times as long")


def scripts(headers: list[str]) -> list[Row]:
    """Each differs, or the service would run them as one."""
    includes = "".join(f"#include <{header}>\n" for header in headers)
    answer = {"language": "cpp", "tests": CASES}
    return [{"completion": f"{includes}{SORT} // {n}", "answer": answer} for n in range(PROGRAMS)]


if __name__ == "__main__":
    tasks = [row for row in read(data_folder(__doc__) / "published/humaneval_x_cpp.jsonl") if row["correct"]]
    tasks = tasks[:PROGRAMS]
    with fresh_service() as service:
        service.score(scripts(["bits/stdc++.h"])[: 2 * CORES], ["code"])  # starts the workers
        compare(
            service,
            "HumanEval-X",
            [{"completion": row["completion"], "answer": humaneval_x_answer(row)} for row in tasks],
            [row["declaration"] + row["canonical_solution"] + row["test"] for row in tasks],
            [],  # its own harness does not optimize
            [{"input": "", "output": ""}],
        )
        for included in (["bits/stdc++.h"], ["algorithm", "iostream", "vector"]):
            rows = scripts(included)
            title = f"20 inputs, with {', '.join(included)}"
            compare(service, title, rows, [row["completion"] for row in rows], ["-O2"], CASES)
