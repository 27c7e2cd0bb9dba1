"""All that the report needs of a run, which a trainer or a service may still be writing."""

import os
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rewardline.commands.report.difficulty import SolveRates
from rewardline.commands.report.rollouts import ShownStep, read_steps
from rewardline.commands.report.series import LARGEST, Series
from rewardline.commands.report.settings import read_settings
from rewardline.errors import DataError
from rewardline.internal.text import printable
from rewardline.runs.format import METRICS_BYTES, NewerFormat, RunFolder, RunInfo, WatchSummary


@dataclass(frozen=True)
class Run:
    name: str
    path: Path
    info: RunInfo
    finished: bool
    config: dict[str, Any]
    """By dotted key, without credentials."""
    metrics: dict[str, Series]
    always_null: set[str]
    steps: list[ShownStep]
    """Some of the rollouts."""
    step_count: int
    """How many training steps and evaluations have rollouts in the folder."""
    difficulty: SolveRates
    watch: WatchSummary | None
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


def read_runs(paths: Sequence[Path]) -> list[Run]:
    folders = list({os.path.realpath(path): path for path in paths}.values())
    runs = []
    for name, path in zip(_names(folders), folders, strict=True):
        try:
            runs.append(_read_run(name, path, share=1 / len(folders)))
        except OSError as error:
            raise DataError(f"{error.filename or path} cannot be read: {error.strerror}") from None
    return runs


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    for length in range(1, max(map(len, parts)) + 1):
        if len(set(names := [str(Path(*each[-length:])) for each in parts])) == len(parts):
            break
    return [printable(name) for name in names]


def _read_run(name: str, path: Path, share: float) -> Run:
    folder = _find(path)
    notes: list[str] = []
    info = _read_info(folder, notes)
    config = {} if info.recording else read_settings(folder, notes)
    metrics, always_null = _read_metrics(folder, notes)
    files = folder.rollout_files()
    if info.recording and any(file.path.stat().st_size > METRICS_BYTES for file in files):
        notes.append(f"The curves come from the first {METRICS_BYTES >> 20} MB of each step's rollouts.")
    if info.seconds_per_step:
        notes.append(f"The requests gave no step, so a step here is {info.seconds_per_step:,} seconds.")
    difficulty = SolveRates.of(config)
    return Run(
        name=name,
        path=path,
        info=info,
        finished=folder.is_finished,
        config=config,
        metrics=metrics,
        always_null=always_null,
        steps=read_steps(files, share, difficulty, notes),
        step_count=len(files),
        difficulty=difficulty,
        watch=_read_watch(folder, notes),
        notes=notes,
    )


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


def _read_metrics(folder: RunFolder, notes: list[str]) -> tuple[dict[str, Series], set[str]]:
    """Each metric that was ever a number, and the names of those that were only ever `null`."""
    points: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    null: set[str] = set()
    broken: list[int] = []
    for line in folder.read_metrics(broken):
        if not _is_number(step := line.pop("step")):
            continue
        for name, value in line.items():
            if _is_number(value):
                points[name].extend((step, value))
            elif value is None:
                null.add(name)
    if broken:
        name = folder.metrics_file.name
        notes.append(f"Lines of {name} that cannot be read: {len(broken):,}, first line {broken[0]:,}.")
    if not points:
        notes.append("No metrics have been written yet.")
    return {name: _series(pairs) for name, pairs in points.items()}, null - points.keys()


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < LARGEST


def _series(pairs: "array[float]") -> Series:
    steps, values = np.array(pairs).reshape(-1, 2)[::-1].T
    steps, latest = np.unique(steps, return_index=True)  # of a step that was logged twice
    return Series(steps, values[latest])
