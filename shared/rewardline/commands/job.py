"""The options that these commands share: a data set, rewards, and a service."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from rewardline.client.clients import Client
from rewardline.client.protocol import RewardLike
from rewardline.client.schema import JudgeUsage, Result, RewardSpec
from rewardline.data.source import Source
from rewardline.errors import ConfigError, NoRewardWarning
from rewardline.internal.child_service import child_service
from rewardline.internal.config import parse_yaml
from rewardline.internal.validation import validate, within
from rewardline.sample import Sample


class Connection:
    """Scores with one choice of rewards, which may not change meanwhile."""

    def __init__(self, client: Client, rewards: Sequence[RewardLike] | None) -> None:
        self._client, self._pinned = client, client.pin(rewards)
        self.fingerprint = self._pinned.fingerprint
        self.judge_usage = JudgeUsage()
        """The total so far."""

    def score(
        self, samples: Sequence[Sample], context: Mapping[str, Any] | None = None, cached: bool = True
    ) -> list[Result]:
        if not samples:
            return []
        with warnings.catch_warnings(action="ignore", category=NoRewardWarning):  # each command counts them
            response = self._client.score(samples, self._pinned, context=context, cached=cached)
        self.judge_usage += response.judge_usage
        return response.results

    def with_rewards(self, rewards: Sequence[RewardLike]) -> "Connection":
        """A connection to the same service for other rewards."""
        return Connection(self._client, rewards)

    def types(self) -> dict[str, str]:
        """The type behind each reward's name, but for those that the caller gave an `answer_from`."""
        offered = {info.name: info.type for info in self._client.rewards()}
        if self._pinned.rewards is None:
            return offered
        specs = map(RewardSpec.model_validate, self._pinned.rewards)
        return {
            spec.name or spec.type: offered.get(spec.type, spec.type)
            for spec in specs
            if not spec.answer_from
        }

    def score_sets(self, sets: Sequence[Sequence[Sample]], cached: bool = True) -> list[list[Result]]:
        """Made-up samples. Each set is a group, so that group rewards have one."""
        samples = [
            each.model_copy(update={"group": at}) for at, members in enumerate(sets) for each in members
        ]
        results = iter(self.score(samples, cached=cached))
        return [[next(results) for _ in members] for members in sets]


@dataclass(frozen=True)
class Job:
    source: Source
    rewards: list[RewardLike] | None
    url: str | None
    config: Path | None

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        service = nullcontext(self.url) if self.url else child_service(self.config)
        with service as address, Client(address, record=False) as client:
            yield Connection(client, self.rewards)


def _reading(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Reading the data")


def _job(
    data: Annotated[
        Path, typer.Argument(help="A file, a pattern, a folder, or a Hugging Face data set's name.")
    ],
    reward: Annotated[
        list[str] | None,
        typer.Option(help="A name, or an object such as '{type: format, weight: 0.2}'. Repeat for several."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="A running service; by default one is started.")] = None,
    config: Annotated[Path | None, typer.Option(help="The config of the service to start.")] = None,
    column: Annotated[
        list[str] | None,
        _reading("A field's column, such as answer=gold; answer= takes none. Repeat for several."),
    ] = None,
    split: Annotated[str | None, _reading("A data set's split, or the key of a JSON file's rows.")] = None,
    subset: Annotated[str | None, _reading("A Hugging Face data set's subset.")] = None,
    encoding: Annotated[str | None, _reading("Of text that is not Unicode, such as cp1252.")] = None,
    decimal: Annotated[
        str | None, _reading("A table's decimal mark, `point` or `comma`, if in doubt.")
    ] = None,
    delimiter: Annotated[str | None, _reading("A table's; by default whichever its header has.")] = None,
    unquoted: Annotated[bool, _reading("A table's quotation marks are plain text.", "--unquoted")] = False,
) -> Job:
    if url and config:
        raise ConfigError("a running service has its own config: give --url or --config, not both")
    with within("--reward"):
        rewards = [parse_yaml(text) for text in reward] if reward else None
    columns = {}
    for text in column or ():
        field, equals, name = text.partition("=")
        if not equals:
            raise ConfigError(f"has the form field=column, such as answer=gold, not {text!r}", "--column")
        columns[field] = name or None
    options = {
        "split": split,
        "subset": subset,
        "columns": columns,
        "encoding": encoding,
        "decimal": decimal,
        "delimiter": "\t" if delimiter == r"\t" else delimiter,
        "quoted": not unquoted,
    }
    return Job(validate(Source, {"path": data, **options}), rewards, url, config)


def takes_job(command: Callable[..., None]) -> Callable[..., None]:
    """Put the shared options in place of a command's first parameter."""
    shared = inspect.signature(_job).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        command(_job(**{name: arguments.pop(name) for name in shared}), **arguments)

    run.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    return run
