"""How a reward is called: what its signature asks for, and what its return value means."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, NamedTuple

from rewardline import Component, ConfigError, Sample, Score, _json
from rewardline._parameters import arguments, named_parameters, parameter_model
from rewardline._reward import Definition
from rewardline._schema import Status
from rewardline._validation import validate

MAX_REASON = 2000


class Verdict(NamedTuple):
    status: Status
    score: float | None
    reason: str
    details: Mapping[str, Any] = {}
    components: dict[str, Component] | None = None


NO_GROUP = Verdict("invalid", None, "a group reward needs the sample's `group`")


def by_group(samples: Sequence[Sample]) -> list[list[int]]:
    """The indices of each group's samples."""
    groups: dict[str | int, list[int]] = {}
    for at, sample in enumerate(samples):
        if sample.group is not None:
            groups.setdefault(sample.group, []).append(at)
    return list(groups.values())


def _as_messages(turn: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turn}] if isinstance(turn, str) else list(turn or ())


# What a function of the form `f(completions, **columns)` receives, besides the `info` columns.
_COLUMNS: dict[str, Callable[[Sample], Any]] = {
    "completions": lambda sample: sample.completion,
    "prompts": lambda sample: sample.prompt,
    "messages": lambda sample: (
        _as_messages(sample.prompt, "user") + _as_messages(sample.completion, "assistant")
    ),
    "completion_ids": lambda sample: sample.token_ids,
    "answer": lambda sample: sample.answer,
    "solution": lambda sample: sample.info.get("solution", sample.answer),
}
_CALLBACKS = ("log_metric", "log_extra")  # TRL's; they have nowhere to write here


class _State(SimpleNamespace):
    """`context` with attribute access, as a trainer's state has."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


class Signature:
    """A registered reward's calling convention and parameters."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        target = definition.target
        self._is_class = inspect.isclass(target)
        function = _entry_method(definition) if self._is_class else target
        inputs = named_parameters(function)[1 if self._is_class else 0 :]
        if not inputs:
            raise ConfigError(f"reward {definition.name!r} must take a sample, or `completions`")

        self._inputs = [each.name for each in inputs]
        self._required = {each.name for each in inputs if each.default is each.empty}
        self._takes_any = any(
            each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values()
        )
        self._takes_columns = "completions" in self._inputs or self._inputs[0] == "prompts"
        self.takes_many = self._takes_columns or definition.batch or definition.group
        self.is_async = definition.model or any(
            map(inspect.iscoroutinefunction, (function, type(function).__call__))
        )

        if self._is_class:
            parameters = named_parameters(target)
        elif self._takes_columns:
            given = {*_COLUMNS, *_CALLBACKS, *self._required, "trainer_state", "context"}
            parameters = [each for each in inputs if each.name not in given]
        else:
            parameters = [each for each in inputs[1:] if each.name != "context"]
        self.parameters = parameter_model(definition.name, parameters)

    def check(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return arguments(validate(self.parameters, params, "parameter"))

    def create(self, params: Mapping[str, Any]) -> "Instance":
        settings = self.check(params)
        target = self.definition.target
        return Instance(self, target(**settings), {}) if self._is_class else Instance(self, target, settings)

    def inputs(self, samples: list[Sample], context: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments that carry `samples`."""
        extra = {"context": context} if "context" in self._inputs[1:] else {}
        if not self._takes_columns:
            return [samples if self.takes_many else samples[0]], extra
        # A required column is always passed, so that no call depends on which samples share it.
        names = {name for sample in samples for name in sample.info} | self._required
        offered: dict[str, Any] = {name: [sample.info.get(name) for sample in samples] for name in names}
        if not any("context" in sample.info for sample in samples):  # a common name for a column
            offered |= extra
        offered |= {name: [read(sample) for sample in samples] for name, read in _COLUMNS.items()}
        offered |= {name: lambda *_, **__: None for name in _CALLBACKS if name in self._inputs}
        offered["trainer_state"] = _State(**context)
        return [], {name: value for name, value in offered.items() if self._takes_any or name in self._inputs}


def _entry_method(definition: Definition) -> Any:
    defined = {name for base in inspect.getmro(definition.target) for name in vars(base)}  # type: ignore[arg-type]
    names = ("prepare", "__call__") if definition.model else ("__call__", "call_remote")
    for name in names[: 1 if "forward" in defined else None]:
        if name in defined:
            return getattr(definition.target, name)
    raise ConfigError(f"the class of reward {definition.name!r} needs a {names[0]} method")


class Instance(NamedTuple):
    """A reward with its parameters set."""

    signature: Signature
    function: Callable[..., Any]
    settings: dict[str, Any]

    def __call__(self, samples: list[Sample], context: dict[str, Any]) -> Any:
        args, kwargs = self.signature.inputs(samples, context)
        return self.function(*args, **kwargs | self.settings)


def read_verdicts(returned: Any, count: int, takes_many: bool) -> list[Verdict]:
    """One verdict for each of the `count` samples of a call."""
    returned = _plain(returned)
    if not (takes_many and isinstance(returned, Sequence) and not isinstance(returned, str | bytes)):
        return [_read_verdict(returned)] * count
    if len(returned) != count:
        return [
            Verdict("error", None, f"the reward returned {len(returned)} scores for {count} samples")
        ] * count
    return [_read_verdict(_plain(each)) for each in returned]


def clean_reason(reason: object) -> str:
    text = str(reason)[:MAX_REASON]
    return text if text.isascii() else text.encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy and torch


def _read_verdict(returned: Any) -> Verdict:
    score = returned if isinstance(returned, Score) else Score(returned)
    value, reason = _plain(score.value), clean_reason(score.reason)
    try:
        details = _json.decode(_json.encode(score.details)) if score.details else {}
    except (ValueError, RecursionError) as error:
        return Verdict("error", None, clean_reason(f"the reward's details are not JSON: {error}"))
    if not isinstance(details, dict):
        return Verdict("error", None, "the reward's details must be a dict")
    if value is None:
        return Verdict("skipped", None, reason or "the reward returned None", details)
    if not isinstance(value, float | int | numbers.Real | Decimal):
        return Verdict("error", None, f"the reward returned a {type(value).__name__}, not a number")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        return Verdict("error", None, f"the reward returned {number}", details)
    return Verdict("ok", number, reason or f"the reward returned {number:g}", details)
