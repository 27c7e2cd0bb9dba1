"""Write and read run folders: a trainer's output, or a recording that the service made.

run.json                      the format's version, the fingerprint, and whether it is a recording
config.yaml, metrics.jsonl    a trainer's; a recording has neither
rollouts/train-000012.jsonl   one rollout a line; `eval-` for evaluations
watch.json, watch/            what `rewardline watch` found, and the trusted scores behind it
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from rewardline.client.schema import Result
from rewardline.errors import ConfigError, DataError
from rewardline.internal.config import parse_yaml
from rewardline.internal.json_text import decode, encode
from rewardline.internal.text import printable
from rewardline.sample import Sample

FORMAT_VERSION = 1
"""Fields may be added within a version, so readers pass over those that they do not know."""

Kind = Literal["train", "eval"]
Model = TypeVar("Model", bound=BaseModel)

_SAMPLE_FIELDS = tuple(Sample.model_fields)
_OPTIONAL_FIELDS = ("source", "request", "system", "solved", "other_sequences")
_ROLLOUT_FILE = re.compile(r"(train|eval)-([0-9]+)\.jsonl")


class NewerFormat(DataError):
    """The file was written by a later version of Rewardline."""


class RunInfo(BaseModel):
    """`run.json`."""

    format_version: int = FORMAT_VERSION
    rewardline: str | None = None
    fingerprint: str | None = None
    recording: bool = False
    name: str | None = None
    """A recording's `context.run`, which its folder's name may only resemble."""
    seconds_per_step: int | None = None
    """Set for a recording of requests that gave no step: its steps are periods of this length."""
    started: float | None = None
    """When a recording began, in Unix time."""
    eval_first_rows: bool = False
    """An earlier release began the run, and evaluated the first `eval.limit` rows of each set."""


class WatchPoint(BaseModel):
    """The mean scores of one step's random sample."""

    step: int
    trained: float
    trusted: float
    rollouts: int


class WatchExample(BaseModel):
    """A rollout that was paid much and trusted little."""

    step: int
    prompt: str
    completion: str
    trained: float
    trusted: float
    answer: str | None = None
    reason: str = ""
    """The trusted reward's reason."""


class WatchFinding(BaseModel):
    step: int
    """Where the curves parted."""
    message: str
    phrases: list[str]
    """Phrases that have become more common in such rollouts."""
    examples: list[WatchExample]


class WatchSummary(BaseModel):
    """`watch.json`."""

    format_version: int = FORMAT_VERSION
    rewards: list[str]
    """The names of the trusted rewards."""
    fingerprint: str
    curve: list[WatchPoint]
    finding: WatchFinding | None = None
    trained: str | None = None
    """The trained reward that was compared, if it was not the total."""


@dataclass(frozen=True)
class SavedRollout:
    """One line: a sample's fields, and beside them how it was scored."""

    sample: Sample
    result: Result
    step: int
    context: dict[str, Any] | None = None
    """The context that the rewards were given."""
    source: str | None = None
    """Its data source's name, in a mixture."""
    request: str | None = None
    """The id of the request that scored it, in a recording."""
    system: str | None = None
    """The system message that the trainer shows with a prompt that has none."""
    solved: bool | None = None
    """The trainer's verdict. For a line without one, see `rewardline.runs.solved`."""
    other_sequences: list[dict[str, Any]] = field(default_factory=list)
    """The `prompt` and `completion` of each conversation that an agent had besides the scored one."""

    def to_line(self, completion_json: bytes | None = None) -> bytes:
        """`completion_json` takes the place of the sample's completion, and saves encoding a long one again."""
        line = {name: getattr(self.sample, name) for name in _SAMPLE_FIELDS}
        completion = line.pop("completion")
        line |= {"result": self.result, "step": self.step, "context": self.context}
        line |= {name: value for name in _OPTIONAL_FIELDS if (value := getattr(self, name)) not in (None, [])}
        rest = encode(line | {"format_version": FORMAT_VERSION}).removeprefix(b"{")
        return b"".join([b'{"completion":', completion_json or encode(completion), b",", rest, b"\n"])

    @classmethod
    def from_line(cls, line: bytes) -> "SavedRollout":
        return cls.from_record(decode(line.removeprefix(BOM_UTF8)))

    @classmethod
    def from_record(cls, record: Any) -> "SavedRollout":
        """Read a decoded line. Raises `DataError`."""
        if not is_rollout(record):
            raise DataError("it is not a rollout: it needs a `result`, a `step` and a `format_version`")
        _check_version(record["format_version"], "the rollout")
        try:
            sample = Sample.model_validate({key: record[key] for key in _SAMPLE_FIELDS if key in record})
            result = Result.model_validate(record["result"])
        except ValidationError as error:
            first = error.errors()[0]
            raise DataError(printable(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")) from None
        context = record["context"] if "context" in record else _context_of_old_line(sample, record["step"])
        if not isinstance(context, dict | None):
            raise DataError("context: it is not an object")
        optional = {name: record[name] for name in _OPTIONAL_FIELDS if record.get(name) is not None}
        return cls(sample, result, record["step"], context, **optional)

    @property
    def group_key(self) -> bytes:
        """A key shared by the rollouts of one group. Group names recur between steps, and between a trainer's ranks."""
        sample = self.sample
        if sample.group is None:
            return encode([self.step, sample.prompt, sample.answer])
        if self.request is None:
            return encode([self.step, str(sample.group)])
        return encode([self.step, str(sample.group), sample.prompt])


def is_rollout(record: Any) -> bool:
    """Whether a row of a data file is a line of a run, and not data that has columns of those names."""
    return (
        isinstance(record, dict)
        and "format_version" in record
        and type(record.get("step")) is int
        and isinstance(record.get("result"), dict)
        and "components" in record["result"]
    )


def _context_of_old_line(sample: Sample, step: int) -> dict[str, Any]:
    """The context that the trainer sent when lines did not yet store one."""
    completed = step - 1 if str(sample.group).startswith("train/") else step
    return {"step": completed, "global_step": completed}


def _check_version(found: Any, what: object) -> None:
    if found != FORMAT_VERSION:
        raise NewerFormat(f"{what} has format version {printable(str(found))}; upgrade Rewardline to open it")


class RolloutFile(NamedTuple):
    step: int
    kind: Kind
    path: Path

    def read(self, problems: list[str] | None = None) -> Iterator[SavedRollout]:
        """Its rollouts, but for a last line that is still being written.

        A line that cannot be read raises `DataError`, or is described in `problems` if that is given.
        """
        return (rollout for _, rollout in self.read_with_offsets(problems))

    def read_at(self, offset: int) -> SavedRollout:
        with self.path.open("rb") as lines:
            lines.seek(offset)
            return SavedRollout.from_line(lines.readline())

    def read_with_offsets(self, problems: list[str] | None = None) -> Iterator[tuple[int, SavedRollout]]:
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield lines.tell() - len(line), SavedRollout.from_line(line)
                except (ValueError, DataError) as error:
                    if not line.endswith(b"\n"):
                        return
                    if problems is None:
                        raise DataError(f"{self.path}, line {number}: {error}") from None
                    problems.append(f"{self.path}, line {number}: {error}")


class RunFolder:
    """A run's files. It may be read while a trainer or a service writes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.info_file = path / "run.json"
        self.config_file = path / "config.yaml"
        self.metrics_file = path / "metrics.jsonl"
        self.rollouts_folder = path / "rollouts"
        self.watch_file = path / "watch.json"
        self.watch_folder = path / "watch"

    @classmethod
    def find(cls, path: Path) -> "RunFolder | None":
        """The run at `path`, which may also be its `rollouts` folder."""
        candidates = [cls(path), cls(path.parent)] if path.name == "rollouts" else [cls(path)]
        return next((folder for folder in candidates if folder.info_file.is_file()), None)

    @property
    def is_finished(self) -> bool:
        """Whether a trainer has saved its final model. A recording never says that it has ended."""
        return (self.path / "final").is_dir()

    def read_info(self) -> RunInfo:
        """Raises `DataError` if it is missing, damaged or of a later version."""
        return self._read_versioned(self.info_file, RunInfo)

    def read_config(self) -> dict[str, Any]:
        """A trainer's saved settings. They are empty for a recording, or if the file cannot be read."""
        try:
            settings = parse_yaml(self.config_file.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, ConfigError):
            return {}
        return settings if isinstance(settings, dict) else {}

    def read_watch(self) -> WatchSummary | None:
        if not self.watch_file.exists():
            return None
        return self._read_versioned(self.watch_file, WatchSummary)

    def rollout_file(self, kind: Kind, step: int) -> RolloutFile:
        return RolloutFile(step, kind, self.rollouts_folder / f"{kind}-{step:06}.jsonl")

    def rollout_files(self, kind: Kind | None = None) -> list[RolloutFile]:
        """The rollout files, in the order of their steps."""
        files = []
        for path in self.rollouts_folder.glob("*.jsonl"):
            if name := _ROLLOUT_FILE.fullmatch(path.name):
                files.append(RolloutFile(int(name[2]), "train" if name[1] == "train" else "eval", path))
        return sorted(file for file in files if kind in (None, file.kind))

    def read_metrics(self, problems: list[int]) -> Iterator[dict[str, Any]]:
        """Each line of `metrics.jsonl`, which a recording does not have.

        A last line that is still being written is left out. Other unreadable lines' numbers go in `problems`.
        """
        if not self.metrics_file.exists():
            return
        with self.metrics_file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    row = decode(line)
                except ValueError:
                    row = None
                if isinstance(row, dict) and type(row.get("step")) in (int, float):
                    yield row
                elif line.endswith(b"\n") and line.strip():
                    problems.append(number)

    def begin(self, info: RunInfo, config: str, step: int | None) -> None:
        """Start a trainer's run or, given a `step`, resume it and drop what was logged after that step."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_atomically(self.info_file, encode_info(info))
        if self.config_file.exists() and self.config_file.read_bytes() != config.encode():
            names = (self.path / f"config-{number}.yaml" for number in count(1))
            write_atomically(next(name for name in names if not name.exists()), self.config_file.read_bytes())
        write_atomically(self.config_file, config.encode())
        last = -1 if step is None else step
        kept = [encode(line) + b"\n" for line in self.read_metrics(problems=[]) if line["step"] <= last]
        write_atomically(self.metrics_file, b"".join(kept))
        self.rollouts_folder.mkdir(exist_ok=True)
        for file in self.rollout_files():
            if file.step > last:
                file.path.unlink()
        self.watch_file.unlink(missing_ok=True)  # its curve may hold steps that were just dropped

    def log(self, step: int, metrics: Mapping[str, float | None]) -> None:
        with self.metrics_file.open("ab") as file:
            file.write(encode({"step": step, **metrics}) + b"\n")

    def write_rollouts(self, kind: Kind, step: int, rollouts: Iterable[SavedRollout]) -> None:
        write_atomically(self.rollout_file(kind, step).path, b"".join(each.to_line() for each in rollouts))

    def write_watch(self, summary: WatchSummary) -> None:
        write_atomically(self.watch_file, encode(summary))

    def _read_versioned(self, file: Path, model: type[Model]) -> Model:
        try:
            content = decode(file.read_text(encoding="utf-8-sig"))
            if isinstance(content, dict):
                _check_version(content.get("format_version", FORMAT_VERSION), self.path)
            return model.model_validate(content)
        except OSError as error:
            raise DataError(f"{file} cannot be read: {error.strerror}") from None
        except ValueError:
            raise DataError(f"{file} cannot be read: it is damaged") from None


def encode_info(info: RunInfo) -> bytes:
    stamp = {"format_version": FORMAT_VERSION, "rewardline": version("rewardline")}
    return encode(stamp | info.model_dump(exclude_defaults=True))


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)
