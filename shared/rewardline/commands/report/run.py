"""All that the report needs of a run, which a trainer or a service may still be writing."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rewardline.commands.report.difficulty import SolveRates
from rewardline.commands.report.falls import Fall, Outage, find_falls, find_outages
from rewardline.commands.report.recording import derive_metrics
from rewardline.commands.report.rollouts import PAGE_BYTES, ShownStep, read_steps
from rewardline.commands.report.series import LARGEST, Numbers, Series
from rewardline.commands.report.settings import read_settings
from rewardline.commands.report.steps import choose_files, notable_files
from rewardline.commands.watch.trend import MIN_STEPS
from rewardline.errors import ConfigError, DataError
from rewardline.internal.text import printable
from rewardline.runs.dropped import read_dropped
from rewardline.runs.format import NewerFormat, RolloutFile, RunFolder, RunInfo, WatchSummary
from rewardline.runs.solved import SolvedRule

SCORE_SHARES = ("no_spread_share", "null_share")


@dataclass(frozen=True)
class Run:
    name: str
    path: Path
    info: RunInfo
    finished: bool
    config: dict[str, Any]
    """The settings by dotted key, without credentials."""
    metrics: dict[str, Series]
    always_null: set[str]
    falls: list[Fall]
    outages: list[Outage]
    steps: list[ShownStep]
    """The steps whose rollouts are on the page."""
    step_count: int
    """How many training steps and evaluations have rollouts in the folder."""
    difficulty: SolveRates
    watch: WatchSummary | None
    warnings: list[str]
    """What makes the run's figures less than they seem."""
    notes: list[str]
    """What was left out, or could not be read."""

    @property
    def fingerprint(self) -> str | None:
        return printable(self.info.fingerprint) if self.info.fingerprint else None

    @property
    def sources(self) -> list[str]:
        """The names of a mixture's sources and of the held-out sets."""
        paths = (name.removeprefix("eval/").split("/") for name in (*self.metrics, *sorted(self.always_null)))
        return list(dict.fromkeys(path[1] for path in paths if len(path) > 2 and path[0] == "source"))


def read_runs(paths: Sequence[Path], named_steps: Sequence[int] = ()) -> list[Run]:
    folders = list({os.path.realpath(path): path for path in paths}.values())
    runs = []
    for name, path in zip(_names(folders), folders, strict=True):
        try:
            runs.append(_read_run(name, path, named_steps, share=1 / len(folders)))
        except OSError as error:
            raise DataError(f"{error.filename or path} cannot be read: {error.strerror}") from None
    if named_steps and not any(each.step in named_steps for run in runs for each in run.steps):
        raise ConfigError(f"no rollouts were saved for step {_listed(named_steps)}", "--step")
    return runs


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    for length in range(1, max(map(len, parts)) + 1):
        if len(set(names := [str(Path(*each[-length:])) for each in parts])) == len(parts):
            break
    return [printable(name) for name in names]


def _read_run(name: str, path: Path, named_steps: Sequence[int], share: float) -> Run:
    folder = _find(path)
    notes: list[str] = []
    info = _read_info(folder, notes)
    config = {} if info.recording else read_settings(folder, notes)
    files = folder.rollout_files()
    difficulty = SolveRates(SolvedRule.of_run(folder))
    metrics, always_null = _read_metrics(folder, files, difficulty, notes)
    if info.seconds_per_step:
        notes.append(f"The requests gave no step, so a step here is {info.seconds_per_step:,} seconds.")
    watch = _read_watch(folder, notes)

    falls = find_falls(metrics["reward"]) if "reward" in metrics else []
    outages = find_outages(metrics["null_share"]) if "null_share" in metrics else []
    notable = notable_files(files, metrics, falls, outages, watch)
    room = int(PAGE_BYTES * share)
    shown = choose_files(files, notable, named_steps, share, room)
    steps = read_steps(shown, notable, room, notes)
    difficulty.count(shown, files, share)
    notes += _coverage_notes(steps, len(files), named_steps)
    return Run(
        name=name,
        path=path,
        info=info,
        finished=folder.is_finished,
        config=config,
        metrics=metrics,
        always_null=always_null,
        falls=falls,
        outages=outages,
        steps=steps,
        step_count=len(files),
        difficulty=difficulty,
        watch=watch,
        warnings=list(_warnings(folder, watch)),
        notes=notes,
    )


def _coverage_notes(steps: Sequence[ShownStep], file_count: int, named_steps: Sequence[int]) -> Iterator[str]:
    held = sum(row["times"] for step in steps for group in step.groups for row in group["rollouts"])
    if not held:
        yield "There are no rollouts to show."
    elif len(steps) < file_count or held < sum(len(step.scores) for step in steps):
        yield f"The page holds {held:,} rollouts, from {len(steps)} of the {file_count:,} files in rollouts/."
    if missing := sorted(set(named_steps) - {each.step for each in steps}):
        yield f"No rollouts were saved for step {_listed(missing)}."


def _listed(steps: Sequence[int]) -> str:
    return printable(", ".join(map(str, steps)))


def _warnings(folder: RunFolder, watch: WatchSummary | None) -> Iterator[str]:
    dropped = read_dropped(folder.path)
    if dropped.samples or dropped.stopped:
        stopped = " It has written nothing since." if dropped.stopped else ""
        yield printable(f"The recording is incomplete: {dropped}.{stopped}", 1000)
    if watch and not watch.finding and len(watch.curve) < MIN_STEPS:
        yield f"No test for reward hacking has run: watch needs {MIN_STEPS} steps, and has seen {len(watch.curve)}."


def _find(path: Path) -> RunFolder:
    folder = RunFolder.find(path) or RunFolder(path)
    if folder.info_file.is_file() or folder.metrics_file.is_file():
        return folder
    if not path.exists():
        raise DataError(f"{path} does not exist")
    nearby = [path.parent] if path.is_file() else sorted(path.glob("*"))
    if found := next(filter(RunFolder.find, nearby), None):
        raise DataError(f"{path} is not a run; did you mean {found}?")
    raise DataError(f"{path} is not a run: give the `output` folder of `rewardline train`, or a recording")


def _read_info(folder: RunFolder, notes: list[str]) -> RunInfo:
    try:
        return folder.read_info()
    except NewerFormat:
        raise
    except DataError:
        notes.append(f"{folder.info_file.name} is missing or cannot be read.")
        return RunInfo()


def _read_watch(folder: RunFolder, notes: list[str]) -> WatchSummary | None:
    try:
        return folder.read_watch()
    except DataError:
        notes.append(f"{folder.watch_file.name} cannot be read, so the trusted reward is not drawn.")
        return None


def _read_metrics(
    folder: RunFolder, files: Sequence[RolloutFile], difficulty: SolveRates, notes: list[str]
) -> tuple[dict[str, Series], set[str]]:
    """Each metric that was ever a number, and the names of those that were only ever `null`."""
    points: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    broken: list[int] = []
    is_logged = folder.metrics_file.exists()
    for line in folder.read_metrics(broken) if is_logged else derive_metrics(files, difficulty):
        if not _is_number(step := line.pop("step")):
            continue
        for name, value in line.items():
            if _is_number(value) or value is None:
                points[name].extend((step, np.nan if value is None else value))
    if broken:
        name = folder.metrics_file.name
        notes.append(f"Lines of {name} that cannot be read: {len(broken):,}, first line {broken[0]:,}.")
    unrecorded = np.empty(0) if is_logged else _skipped([file.step for file in files if file.kind == "train"])
    metrics = {name: series for name, pairs in points.items() if (series := _series(pairs, unrecorded))}
    always_null = points.keys() - metrics.keys()
    if not metrics:
        notes.append("No metrics have been written yet.")
    if "teacher_kl" in metrics and "reward" not in metrics:  # nothing was scored, so these say nothing
        metrics = {name: each for name, each in metrics.items() if not name.endswith(SCORE_SHARES)}
    return metrics, always_null


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < LARGEST


def _skipped(steps: Sequence[int]) -> Numbers:
    """A step inside each span that a recording lacks. A trainer may count in twos or tens."""
    usual = np.median(np.diff(steps)) if len(steps) > 1 else 1
    return np.array([step + 1 for step, later in pairwise(steps) if later - step >= 2 * usual], np.float64)


def _series(pairs: "array[float]", unrecorded: Numbers) -> Series | None:
    steps, values = np.array(pairs).reshape(-1, 2)[::-1].T
    steps, latest = np.unique(steps, return_index=True)  # the later line, if a step was logged twice
    is_null = np.isnan(values := values[latest])
    if is_null.all():
        return None
    return Series(steps[~is_null], values[~is_null], np.union1d(steps[is_null], unrecorded))
