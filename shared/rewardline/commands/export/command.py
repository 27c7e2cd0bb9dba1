"""`rewardline export`: a run's best rollouts as data for supervised or preference training.

A first pass notes where each prompt's best and worst rollouts are, and a second reads only those.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from rewardline.commands.export.messages import completion_messages, prompt_messages, tools_column
from rewardline.data.writer import check_destination, write_records
from rewardline.errors import ConfigError, DataError
from rewardline.internal.json_text import encode
from rewardline.runs.format import RolloutFile, RunFolder, SavedRollout
from rewardline.runs.solved import SolvedRule


class Candidate(NamedTuple):
    score: float
    file: RolloutFile
    offset: int


@dataclass
class Extremes:
    """The lowest-scoring rollout of one prompt, and the highest of those that are good enough."""

    worst: Candidate
    best: Candidate | None = None


def command(
    run: Annotated[Path, typer.Argument(help="A run's folder, a recording, or what `eval --save` wrote.")],
    output: Annotated[Path, typer.Option(help="A .jsonl, .jsonl.gz or .parquet file.")],
    pairs: Annotated[
        bool, typer.Option("--pairs", help="Write prompt, chosen and rejected, for preference training.")
    ] = False,
    min_score: Annotated[
        float | None,
        typer.Option(
            help="Keep rollouts whose total reaches this, rather than those that solved their prompt."
        ),
    ] = None,
) -> None:
    """Write each prompt's best rollout as training data."""
    if (folder := RunFolder.find(run)) is None:
        raise ConfigError(f"{run} is not a run: it has no run.json")
    folder.read_info()
    check_destination(output)
    if (
        output.resolve() == folder.metrics_file.resolve()
        or output.resolve().parent == folder.rollouts_folder.resolve()
    ):
        raise ConfigError(f"{output} would be part of the run; choose another name", "--output")

    # A run's evaluations are of held-out rows, which must not become training data.
    files = folder.rollout_files("train") or folder.rollout_files("eval")
    prompts, left_out = _find_extremes(files, SolvedRule.of_run(folder), min_score)
    causes = "; ".join(f"{count:,} {cause}" for cause, count in left_out.most_common()) or "none"
    chosen = [(each.best, each.worst) for each in prompts if each.best]
    if pairs:
        chosen = [(best, worst) for best, worst in chosen if best.score > worst.score]
    if not chosen:
        wanted = "a good rollout and a worse one" if pairs else "a good rollout"
        raise DataError(f"no prompt of {run} has {wanted}. Rollouts left out: {causes}")
    write_records((_pair(best, worst) if pairs else _conversation(best) for best, worst in chosen), output)
    print(
        f"Wrote {len(chosen):,} {'pairs' if pairs else 'conversations'} to {output}. Rollouts left out: {causes}"
    )


def _find_extremes(
    files: Sequence[RolloutFile], rule: SolvedRule, min_score: float | None
) -> tuple[list[Extremes], Counter[str]]:
    """Also counts why rollouts could not be their prompt's best."""
    prompts: dict[bytes, Extremes] = {}
    left_out: Counter[str] = Counter()
    for file in files:
        for offset, rollout in file.read_with_offsets():
            if cause := _why_unusable(rollout):
                left_out[cause] += 1
                continue
            assert rollout.result.score is not None
            candidate = Candidate(rollout.result.score, file, offset)
            extremes = prompts.setdefault(_prompt_key(rollout), Extremes(candidate))
            if candidate.score < extremes.worst.score:
                extremes.worst = candidate
            if cause := _why_not_good(rollout, rule, min_score):
                left_out[cause] += 1
            elif (
                extremes.best is None or candidate.score >= extremes.best.score
            ):  # a tie goes to the later policy
                extremes.best = candidate
    return list(prompts.values()), left_out


def _why_unusable(rollout: SavedRollout) -> str | None:
    if rollout.result.score is None:
        return "had no score"
    if rollout.sample.finish_reason == "length":
        return "were cut off"
    if not rollout.sample.prompt:
        return "had no prompt"
    try:
        prompt_messages(rollout), completion_messages(rollout.sample), tools_column(rollout.sample)
    except ValueError as error:
        return f"could not be written ({error})"
    return None


def _why_not_good(rollout: SavedRollout, rule: SolvedRule, min_score: float | None) -> str | None:
    assert rollout.result.score is not None
    if min_score is not None:
        return None if rollout.result.score >= min_score else "were below --min-score"
    if (solved := rule.is_solved(rollout)) is None:
        return "had no reward that tells right from wrong (use --min-score)"
    return None if solved else "did not solve their prompt"


def _prompt_key(rollout: SavedRollout) -> bytes:
    sample = rollout.sample
    task = [rollout.source, rollout.system, sample.prompt, sample.answer, sample.info.get("tools")]
    return hashlib.sha256(encode(task)).digest()


def _conversation(best: Candidate) -> dict[str, Any]:
    rollout = best.file.read_at(best.offset)
    messages = prompt_messages(rollout) + completion_messages(rollout.sample)
    return {"messages": messages, **tools_column(rollout.sample)}


def _pair(best: Candidate, worst: Candidate) -> dict[str, Any]:
    chosen, rejected = best.file.read_at(best.offset), worst.file.read_at(worst.offset)
    return {
        "prompt": prompt_messages(chosen),
        "chosen": completion_messages(chosen.sample),
        "rejected": completion_messages(rejected.sample),
        **tools_column(chosen.sample),
    }
