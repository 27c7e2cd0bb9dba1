"""A registered function whose signature says what it reads and what can be set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import BaseModel

from rewardline.errors import ConfigError
from rewardline.internal.parameters import arguments, named_parameters, parameter_model
from rewardline.internal.registry import unknown
from rewardline.internal.validation import validate


@dataclass(frozen=True)
class Formula:
    function: Callable[..., Any]
    inputs: tuple[str, ...]
    model: type[BaseModel]
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, function: Callable[..., Any], available: Sequence[str]) -> Self:
        parameters = named_parameters(function)
        inputs = tuple(each.name for each in parameters if each.default is each.empty)
        for name in inputs:
            if name not in available:
                raise ConfigError(f"{function.__name__}: {unknown('input', name, available)}")
        settings = (each for each in parameters if each.default is not each.empty)
        return cls(function, inputs, parameter_model(function.__name__, settings))

    @property
    def defaults(self) -> dict[str, Any]:
        return {str(each.alias): each.default for each in self.model.model_fields.values()}

    def configure(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, settings=arguments(validate(self.model, settings, "setting")))

    def __call__(self, available: Mapping[str, Any]) -> Any:
        if missing := [name for name in self.inputs if name not in available]:
            raise TypeError(f"{self.function.__name__} needs {', '.join(missing)}")
        return self.function(**{name: available[name] for name in self.inputs}, **self.settings)
