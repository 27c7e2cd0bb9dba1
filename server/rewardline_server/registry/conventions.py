"""The arguments that a reward expects: Rewardline's own, or those of the framework it was written for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator

from rewardline import Sample
from rewardline.internal.parameters import named_parameters
from rewardline.reward_function import Definition
from rewardline_server.registry.hubs import verifiers

CallArguments = tuple[list[Any], dict[str, Any]]
Inputs = Sequence[inspect.Parameter]
Readers = dict[str, Callable[[Sample], Any]]


def recognise(
    definition: Definition, inputs: Inputs, takes_any: bool
) -> "SampleConvention | ColumnConvention | VerlConvention | VerifiersConvention":
    names = [each.name for each in inputs]
    if _is_swift(definition.target):
        return ColumnConvention(inputs, takes_any, _SWIFT_COLUMNS, first=lambda sample: sample.text)
    if _base(definition.target, "atroposlib", "RewardFunction"):
        return ColumnConvention(inputs, takes_any, _ATROPOS_COLUMNS, first=lambda sample: sample.completion)
    if "completions" in names or names[0] in ("prompts", "completion_ids"):
        return ColumnConvention(inputs, takes_any)
    # After a first argument such as `sample`, one of verl's names is an ordinary parameter.
    if names[0] in (*_VERL, *_VERL_BATCH) and not {"solution_str", "solution_strs"}.isdisjoint(names):
        return VerlConvention(inputs, takes_any)
    if names[0] in verifiers.ARGUMENTS and inputs[0].annotation is not Sample and not definition.model:
        return VerifiersConvention(inputs, takes_any)
    return SampleConvention(inputs, takes_many=definition.batch or definition.group)


class SampleConvention:
    """`f(sample, **parameters)`, or the same with a list of samples."""

    def __init__(self, inputs: Inputs, takes_many: bool) -> None:
        self.takes_many = takes_many
        self.parameters = [each for each in inputs[1:] if each.name != "context"]
        self.reads_context = any(each.name == "context" for each in inputs[1:])

    def arguments(self, samples: list[Sample], context: dict[str, Any]) -> CallArguments:
        keywords = {"context": context} if self.reads_context else {}
        return [samples if self.takes_many else samples[0]], keywords


def _as_messages(turn: Any, role: str) -> list[Any]:
    return [{"role": role, "content": turn}] if isinstance(turn, str) else list(turn or ())


def _column_or(name: str, read: Callable[[Sample], Any]) -> Readers:
    return {name: lambda sample: sample.info[name] if name in sample.info else read(sample)}


# What a function of columns receives, besides those in `info`.
_COLUMNS: Readers = {
    "completions": lambda sample: sample.completion,
    "prompts": lambda sample: sample.prompt,
    "messages": lambda sample: (
        _as_messages(sample.prompt, "user") + _as_messages(sample.completion, "assistant")
    ),
    "completion_ids": lambda sample: sample.token_ids,
    "answer": lambda sample: sample.answer,
    **_column_or("solution", lambda sample: sample.answer),
}
_ATROPOS_COLUMNS = _column_or("ground_truth", lambda sample: sample.info.get("solution", sample.answer))
_SWIFT_COLUMNS = {
    **_column_or("response_token_ids", lambda sample: sample.token_ids),
    **_column_or("finish_reason", lambda sample: sample.finish_reason),
    **_column_or("is_truncated", lambda sample: sample.finish_reason == "length"),
}
_IF_REQUIRED = {
    **_SWIFT_COLUMNS,
    **_column_or("ground_truth", lambda sample: sample.answer),
    **_column_or("answers", lambda sample: sample.answer),
}
_CALLBACKS = ("log_metric", "log_extra")  # TRL's; they have nowhere to write here


class _Attributes(SimpleNamespace):
    """An object with attribute access, as a trainer's state and its arguments have."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


class ColumnConvention:
    """`f(completions, **columns)`, as TRL, ms-swift and Atropos call it. `first` reads what goes by position."""

    takes_many = True

    def __init__(
        self,
        inputs: Inputs,
        takes_any: bool,
        extra: Readers | None = None,
        first: Callable[[Sample], Any] | None = None,
    ) -> None:
        self._by_keyword = {each.name for each in inputs}
        self._required = {each.name for each in inputs if each.default is each.empty}
        self._takes_any = takes_any
        self._readers = {name: read for name, read in _IF_REQUIRED.items() if name in self._required}
        self._readers |= _COLUMNS | (extra or {})
        if any(each.name == "completions" and _is_conversations(each.annotation) for each in inputs):
            self._readers["completions"] = lambda sample: _as_messages(sample.completion, "assistant")
        self._first: str | None = None
        if first and (inputs[0].name == "completions" or "completions" not in self._by_keyword):
            self._first = inputs[0].name
            del self._readers["completions"]
            self._readers[self._first] = first
        given = {*self._readers, *_CALLBACKS, *self._required, "trainer_state", "context"}
        self.parameters = [each for each in inputs if each.name not in given]
        self.reads_context = takes_any or bool(self._by_keyword & {"context", "trainer_state"})

    def arguments(self, samples: list[Sample], context: dict[str, Any]) -> CallArguments:
        # A required column is always passed, so that no call depends on which samples share it.
        names = {name for sample in samples for name in sample.info} | self._required
        offered: dict[str, Any] = {name: [sample.info.get(name) for sample in samples] for name in names}
        # `context` is also a common name for a column.
        if "context" in self._by_keyword and not any("context" in sample.info for sample in samples):
            offered["context"] = context
        offered |= {name: [read(sample) for sample in samples] for name, read in self._readers.items()}
        offered |= {name: lambda *_, **__: None for name in _CALLBACKS if name in self._by_keyword}
        step = {"global_step": context["step"]} if "step" in context else {}
        offered["trainer_state"] = _Attributes(**step | context)
        positional = [offered.pop(self._first)] if self._first else []
        if self._takes_any:
            return positional, offered
        return positional, {name: value for name, value in offered.items() if name in self._by_keyword}


def _is_conversations(annotation: Any) -> bool:
    """Whether it is `list[list[dict]]`, as in TRL's own rewards, which cannot read plain text."""
    for _ in range(2):
        if get_origin(annotation) is not list or not get_args(annotation):
            return False
        annotation = get_args(annotation)[0]
    return (get_origin(annotation) or annotation) is dict


def _extra_info(sample: Sample) -> dict[str, Any]:
    nested = sample.info.get("extra_info")  # as it stands in a row of verl's data
    return sample.info | (nested if isinstance(nested, dict) else {})


_VERL: Readers = {
    "data_source": lambda sample: sample.info.get("data_source"),
    "solution_str": lambda sample: sample.text,
    "ground_truth": lambda sample: sample.answer,
    "extra_info": _extra_info,
}
_VERL_BATCH = {f"{name}s": read for name, read in _VERL.items()}


class VerlConvention:
    """`compute_score(data_source, solution_str, ground_truth, extra_info)`, or the same with lists."""

    reads_context = False

    def __init__(self, inputs: Inputs, takes_any: bool) -> None:
        names = {each.name for each in inputs}
        self.takes_many = "solution_strs" in names
        readers = _VERL_BATCH if self.takes_many else _VERL
        self._readers = {name: read for name, read in readers.items() if takes_any or name in names}
        self.parameters = [each for each in inputs if each.name not in readers]

    def arguments(self, samples: list[Sample], context: dict[str, Any]) -> CallArguments:
        columns = {name: [read(sample) for sample in samples] for name, read in self._readers.items()}
        return [], columns if self.takes_many else {name: column[0] for name, column in columns.items()}


class VerifiersConvention:
    """`f(completion, answer, info, state, ...)`, of which a function names those that it needs."""

    takes_many = reads_context = False

    def __init__(self, inputs: Inputs, takes_any: bool) -> None:
        self._takes_any = takes_any
        # A required argument that verifiers does not define is one of the row's columns.
        self._names = {
            each.name for each in inputs if each.name in verifiers.ARGUMENTS or each.default is each.empty
        }
        self._needs_parser = any(each.name == "parser" and each.default is each.empty for each in inputs)
        self.parameters = [each for each in inputs if each.name not in self._names]

    def arguments(self, samples: list[Sample], context: dict[str, Any]) -> CallArguments:
        state = verifiers.state_of(samples[0])
        offered = {"task": None, **state["input"], "completion": state["completion"], "state": state}
        if self._needs_parser:
            offered["parser"] = verifiers.default_parser()
        return [], {name: value for name, value in offered.items() if self._takes_any or name in self._names}


def constructor_parameters(target: Callable[..., Any]) -> list[inspect.Parameter]:
    """ms-swift hands a class its training config as `args`; here that is an object in the reward's parameters."""
    as_attributes = Annotated[Mapping[str, Any] | None, AfterValidator(_attributes)]
    return [
        each.replace(annotation=as_attributes) if each.name == "args" and _is_swift(target) else each
        for each in named_parameters(target)
    ]


def _attributes(values: Mapping[str, Any] | None) -> _Attributes | None:
    return None if values is None else _Attributes(**values)


def is_called_by_compute(target: Any) -> bool:
    """Whether it has Atropos's own `__call__`, which answers any exception with zeros."""
    base = _base(target, "atroposlib", "RewardFunction")
    return base is not None and _class_of(target).__call__ is base.__call__


def compute(function: Any, completions: list[Any], /, **columns: Any) -> list[Any]:
    """What Atropos's `__call__` gives, except that an exception is raised instead of scored as zeros."""
    scores = function.compute(completions, **columns)
    return [None if score is None else score * function.weight for score in scores]


def _is_swift(target: Any) -> bool:
    return bool(_base(target, "swift", "ORM") or _base(target, "swift", "AsyncORM"))


def _base(target: Any, package: str, name: str) -> type | None:
    """A framework's class among the target's bases, found by name so that no framework is imported."""
    for base in _class_of(target).__mro__:
        if base.__name__ == name and base.__module__.partition(".")[0] == package:
            return base
    return None


def _class_of(target: Any) -> type:
    return target if inspect.isclass(target) else type(target)
