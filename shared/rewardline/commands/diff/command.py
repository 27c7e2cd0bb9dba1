"""`rewardline diff`: where the rewards now disagree with saved scores."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import typer

from rewardline.client.schema import Result
from rewardline.commands.answers import prompt_text, reference
from rewardline.commands.diff.mixture import MixtureReader, connect_each_source, source_of
from rewardline.commands.job import Job, takes_job
from rewardline.commands.options import AsJson, Examples, finish
from rewardline.commands.prompts import digest
from rewardline.commands.score_file import read_scores
from rewardline.commands.stream import Scoring, group_of
from rewardline.commands.terminal import Finding, Report, console, number, table
from rewardline.data.reader import Row
from rewardline.data.records import MISSING
from rewardline.errors import ConfigError, DataError
from rewardline.internal.dotted_path import look_up
from rewardline.internal.text import printable

OLD_COLUMNS = ("result.score", "old_score", "score", "reward")
CHANGES = ("higher", "lower", "now null", "no longer null")


class _Pair(NamedTuple):
    old: float | None
    new: float | None


class _RankedGroup(NamedTuple):
    where: str
    name: str
    pairs: list[_Pair]


class _OldScores:
    """A column of the data, or a file that `score` wrote for it."""

    def __init__(self, column: str | None, file: Path | None) -> None:
        if column and file:
            raise ConfigError("give --old or --old-scores, not both")
        self.column, self._file = column, file
        self._saved = read_scores(file) if file else None
        self._count = 0

    def read(self, row: Row) -> float | None:
        self._count += 1
        if self._saved:
            if (saved := next(self._saved, None)) is None:
                raise DataError(f"{self._file} ends before the result of {row.where}")
            saved.confirm(row)
            return saved.result.score
        columns = row.sample.info | ({"result": row.record["result"]} if row.rollout else {})
        names = [self.column] if self.column else OLD_COLUMNS
        self.column = next((name for name in names if look_up(columns, name, MISSING) is not MISSING), None)
        if self.column is None:
            raise DataError(
                f"{row.where}: no old score: no column is named {' or '.join(names)}. The other columns are "
                f"{printable(', '.join(columns)) or 'none'}; give --old COLUMN or --old-scores FILE"
            )
        return _as_score(look_up(columns, self.column), f"{row.where}: {self.column}")

    def finish(self) -> None:
        if self._saved and (extra := next(self._saved, None)):
            raise DataError(f"{extra.where} is the result of no row: the data has only {self._count}")
        console.print(printable(f"Old scores: {self._file or self.column}"))


@takes_job
def command(
    job: Job,
    old: Annotated[
        str | None, typer.Option(help="The old scores' column; by default a rollout's result.")
    ] = None,
    old_scores: Annotated[
        Path | None, typer.Option(help="A file that `score` wrote for the same data.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Take only this source of a mixture, and score it with --reward.")
    ] = None,
    tolerance: Annotated[float, typer.Option(min=0, help="Scores this close are the same.")] = 1e-6,
    examples: Examples = 3,
    as_json: AsJson = False,
) -> None:
    """Score saved rollouts again, and list the scores and the rankings that change."""
    finish(diff(job, old, old_scores, tolerance, source), as_json, examples)


def diff(
    job: Job, column: str | None, file: Path | None, tolerance: float, source: str | None = None
) -> Report:
    reader, old = MixtureReader(job.source), _OldScores(column, file)
    old_scores: dict[str | None, list[float | None]] = {}
    for row in reader:
        old_scores.setdefault(source_of(row), []).append(old.read(row))
    old.finish()
    if not old_scores:
        raise DataError(f"{job.source} has no rows")

    disagreements: list[Finding] = []
    groups: dict[tuple[str | None, bytes], _RankedGroup] = {}
    pairs: list[_Pair] = []
    fingerprints: dict[str, None] = {}
    for name, connection in connect_each_source(job, list(old_scores), source):
        fingerprints[connection.fingerprint] = None
        scoring = Scoring(connection, reader.of_source(name), lambda row: None)
        scored = (each for window in scoring.results() for each in window)
        for (row, result), before in zip(scored, old_scores[name], strict=True):
            pairs.append(pair := _Pair(before, result.score))
            if change := _change(pair, tolerance):
                disagreements.append(_disagreement(change, row, pair, result))
            if key := _group_key(row):
                title = prompt_text(row.sample)[:200] if row.sample.group is None else str(row.sample.group)
                groups.setdefault((name, key), _RankedGroup(row.where, title, [])).pairs.append(pair)

    disagreements.sort(key=_largest_first)
    ranked = [group for group in groups.values() if len(group.pairs) > 1]
    reranked = list(_reranked(ranked, tolerance))
    counts = {change: sum(each.kind == change for each in disagreements) for change in CHANGES}
    old_mean, new_mean = _mean([pair.old for pair in pairs]), _mean([pair.new for pair in pairs])
    summary = {
        "rows": len(pairs),
        "groups": len(ranked),
        "old_mean": old_mean,
        "new_mean": new_mean,
        "counts": {"unchanged": len(pairs) - len(disagreements), **counts, "ranking changed": len(reranked)},
    }
    lines = [
        ("mean score", f"{number(old_mean)} -> {number(new_mean)}"),
        ("rows unchanged", f"{len(pairs) - len(disagreements)} of {len(pairs)}"),
        *((f"rows {change}", count) for change, count in counts.items()),
        ("groups ranked otherwise", f"{len(reranked)} of {len(ranked)}"),
    ]
    return Report(
        reader,
        " ".join(fingerprints),
        summary,
        table(["old -> new", ""], lines),
        disagreements + reranked,
        [],
    )


def _largest_first(finding: Finding) -> tuple[int, float]:
    old, new = finding.details["old"] or 0, finding.details["new"] or 0
    return CHANGES.index(finding.kind), -abs(new - old)


def _as_score(value: Any, what: str) -> float | None:
    if value is None or str(value).strip().lower() in ("", "null", "none", "na", "n/a"):
        return None
    with suppress(ValueError, TypeError, OverflowError):
        if not math.isinf(score := float(value)):
            return None if math.isnan(score) else score
    raise DataError(f"{what} is {printable(repr(value))}, which is no score; write numbers as in 1234.5")


def _change(pair: _Pair, tolerance: float) -> str | None:
    if pair.old is None or pair.new is None:
        if pair.old is pair.new:
            return None
        return "now null" if pair.new is None else "no longer null"
    if abs(pair.new - pair.old) <= tolerance:
        return None
    return "higher" if pair.new > pair.old else "lower"


def _disagreement(change: str, row: Row, pair: _Pair, result: Result) -> Finding:
    reasons = "; ".join(
        f"{name} {number(part.score)}: {part.reason}" for name, part in result.components.items()
    )
    details = {
        "id": row.sample.id,
        **pair._asdict(),
        "completion": reference(row.sample) if row.sample.completion else "",
    }
    if row.sample.answer is not None:
        details["answer"] = str(row.sample.answer)[-200:]
    return Finding(
        change, row.where, f"{number(pair.old)} -> {number(pair.new)} ({reasons})", details=details
    )


def _group_key(row: Row) -> bytes | None:
    """Rows without a `group` are ranked with the others of their prompt."""
    prompt = prompt_text(row.sample)
    if row.sample.group is None and not prompt:
        return None
    if row.rollout:  # a recorded group may have come in several requests
        return digest([row.rollout.group_key.decode()])
    return digest([prompt]) if row.sample.group is None else group_of(row)


def _reranked(groups: Sequence[_RankedGroup], tolerance: float) -> Iterator[Finding]:
    for where, name, pairs in groups:
        old, new = [pair.old for pair in pairs], [pair.new for pair in pairs]
        if _ranks(old, tolerance) != _ranks(new, tolerance):
            message = " -> ".join(f"[{', '.join(map(number, scores))}]" for scores in (old, new))
            yield Finding("ranking changed", where, message, details={"group": name, "old": old, "new": new})


def _ranks(scores: Sequence[float | None], tolerance: float) -> list[int | None]:
    """Ties share a rank, and a null has none."""
    ranks: dict[float | None, int] = {}
    rank, last = 0, -math.inf
    for score in sorted(score for score in scores if score is not None):
        if score - last > tolerance:
            rank += 1
        ranks[score], last = rank, score
    return [ranks.get(score) for score in scores]


def _mean(scores: Sequence[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None
