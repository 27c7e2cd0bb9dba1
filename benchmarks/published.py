"""`rewardline score FILE --reward R` on published data sets as they come: its agreement with their labels."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import Row, read, uncached_service

from rewardline.data.writer import write_records

REWARDS = {
    "kodcode": ["code"],
    "livecodebench": ["code"],
    "leetcode": ["code"],
    "deepcoder": ["code"],
    "deepscaler": ["math"],
    "skywork": ["math"],
    "physics": ["math"],
    "search_r1": ["exact_match"],
    "evouna_nq": ["exact_match", "f1"],
    "bfcl": ["tool_call"],
    "mmlu_pro": ["multiple_choice"],
    "mmlu_stem": ["multiple_choice"],
    "gaokao_choice": ["multiple_choice"],
    "olympiadbench": ["math"],
    "theoremqa": ["math"],
    "toolrl": ["tool_call"],
    "spider": ["sql"],
    "humaneval_x_cpp": ["code"],
    "bigcodebench": ["code"],
    "gym_math_with_judge_rollouts": ["math"],
    "gym_mcqa_rollouts": ["multiple_choice"],
    "gym_instruction_following_rollouts": ["ifeval"],
    "gym_code_gen_rollouts": ["code"],
    "gym_xlam_fc_rollouts": ["tool_call"],
}
KEPT_IN_TASKS = {"gym_code_gen_rollouts": "verifier_metadata", "gym_xlam_fc_rollouts": "expected_answers"}
"""These rollouts were saved without their answers, which are in the file of their tasks."""


def with_answers(rollouts: list[Row], tasks: list[Row], column: str) -> list[Row]:
    def question(row: Row) -> str:
        return row["responses_create_params"]["input"][-1]["content"]

    answers = {question(task): task[column] for task in tasks}
    return [row | {column: answers.get(question(row))} for row in rollouts]


def scores(path: Path, reward: str, url: str) -> list[float | None]:
    command = [sys.executable, "-m", "rewardline", "score", path, "--reward", reward, "--url", url]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return [json.loads(line)["score"] for line in done.stdout.split("\n") if line]


def describe(rows: list[Row], given: list[float | None]) -> str:
    """A `null` is a miss, and so is a score of exactly a half."""
    misses: dict[str, list[int]] = {"false accepts": [], "false rejects": [], "null": []}
    for line, (row, score) in enumerate(zip(rows, given, strict=True), 1):
        is_right = bool(row["correct"] if "correct" in row else row["reward"])
        if score is None:
            misses["null"].append(line)
        elif is_right and score <= 0.5:
            misses["false rejects"].append(line)
        elif not is_right and score >= 0.5:
            misses["false accepts"].append(line)
    agreed = len(rows) - sum(map(len, misses.values()))
    kinds = [
        f"{len(lines)} {kind}" + (f" (lines {', '.join(map(str, lines))})" if len(lines) <= 12 else "")
        for kind, lines in misses.items()
        if lines
    ]
    return "; ".join([f"{agreed} of {len(rows)}, {agreed / len(rows):.1%}", *kinds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data files that docs/benchmarks.md lists")
    parser.add_argument("--only", action="append", choices=REWARDS, help="by default all")
    parser.add_argument("--parquet", action="store_true", help="convert each file to Parquet first")
    options = parser.parse_args()
    folder = options.data / "published"
    sql = {"type": "sql", "databases": str(folder.resolve() / "spider_databases")}
    with uncached_service(rewards={"sql": sql}) as url, tempfile.TemporaryDirectory() as scratch:
        for name in options.only or REWARDS:
            rows = read(path := folder / f"{name}.jsonl")
            if name in KEPT_IN_TASKS:
                tasks = read(folder / f"{name.removesuffix('_rollouts')}.jsonl")
                rows = with_answers(rows, tasks, KEPT_IN_TASKS[name])
                write_records(rows, path := Path(scratch, path.name))
            if options.parquet:
                write_records(for_parquet(rows), path := Path(scratch, f"{name}.parquet"))
            for reward in REWARDS[name]:
                print(f"{name}, {reward}: {describe(rows, scores(path, reward, url))}", flush=True)


def for_parquet(rows: list[Row]) -> list[Row]:
    """A column of varying shape becomes JSON text, as it does on the Hub."""
    import pyarrow
    import pyarrow.parquet

    for column in list(rows[0]):
        try:
            table = pyarrow.table({column: [row[column] for row in rows]})
            pyarrow.parquet.write_table(table, pyarrow.BufferOutputStream())
        except pyarrow.ArrowException:
            rows = [row | {column: json.dumps(row[column])} for row in rows]
    return rows


if __name__ == "__main__":
    main()
