"""The settings for loading a model. The rewards' own parameters satisfy these protocols."""

from typing import Any, Protocol


class ModelSettings(Protocol):
    model: str
    revision: str | None
    max_length: int | None
    batch_tokens: int | None

    @property
    def device(self) -> str | list[str]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def source(self) -> dict[str, Any]: ...


class ClassifierSettings(ModelSettings, Protocol):
    add_eos: bool
    share_prefixes: bool
    url: str | None
    api_key_env: str | None

    @property
    def input(self) -> str: ...
    @property
    def truncation(self) -> str: ...
    @property
    def timeout(self) -> float: ...
