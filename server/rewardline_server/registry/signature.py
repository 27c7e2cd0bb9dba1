"""How a reward is built and called."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from rewardline import ConfigError, Sample
from rewardline.internal.parameters import arguments, named_parameters, parameter_model
from rewardline.internal.validation import validate
from rewardline.reward_function import Definition
from rewardline_server.registry import conventions, hubs


class Signature:
    """A registered reward's calling convention and parameters."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition = hubs.adapt(definition)
        target = definition.target
        self._is_class = inspect.isclass(target)
        self._is_compute = conventions.is_called_by_compute(target)
        function = _entry_method(definition) if self._is_class else target
        if self._is_compute:
            function = target.compute  # type: ignore[attr-defined]
        inputs = named_parameters(function)
        if self._is_class:
            inputs = inputs[1:]  # without `self`
        if not inputs:
            raise ConfigError(f"reward {definition.name!r} must take a sample, or `completions`")

        takes_any = any(
            each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values()
        )
        self._convention = conventions.recognise(definition, inputs, takes_any)
        self.takes_many = self._convention.takes_many
        self.reads_context = self._convention.reads_context
        self.is_async = definition.model or any(
            map(inspect.iscoroutinefunction, (function, type(function).__call__))
        )
        parameters = (
            conventions.constructor_parameters(target) if self._is_class else self._convention.parameters
        )
        self.parameters = parameter_model(definition.name, parameters)

    def check(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return arguments(validate(self.parameters, params, "parameter"))

    def create(self, params: Mapping[str, Any]) -> "Instance":
        settings, function = self.check(params), self.definition.target
        if self._is_class:
            function, settings = function(**settings), {}
        return Instance(
            self, partial(conventions.compute, function) if self._is_compute else function, settings
        )

    def inputs(self, samples: list[Sample], context: dict[str, Any]) -> conventions.CallArguments:
        """The positional and keyword arguments that carry `samples`."""
        return self._convention.arguments(samples, context)


def _entry_method(definition: Definition) -> Any:
    defined = {name for base in inspect.getmro(definition.target) for name in vars(base)}  # type: ignore[arg-type]
    names = ["prepare", "__call__"] if definition.model else ["__call__", "call_remote"]
    if "forward" in defined:  # every torch module has a `__call__`, which is no way to score a sample
        names = names[:1]
    for name in names:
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
