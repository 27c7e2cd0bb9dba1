"""The parameters that every built-in model has."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from rewardline_server.models.files import commit_of, versions_of
from rewardline_server.rewards.built_in import CONFIG_ONLY, BuiltIn

Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


@dataclass
class HostedModel(BuiltIn):
    model: Annotated[str, Field(description="A Hugging Face name, or a folder."), CONFIG_ONLY]
    revision: Annotated[str | None, CONFIG_ONLY] = None
    device: Annotated[Device | Annotated[list[Device], Field(min_length=1)], CONFIG_ONLY] = "auto"
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], CONFIG_ONLY] = "auto"
    max_length: Annotated[int | None, Field(ge=4), CONFIG_ONLY] = None
    batch_tokens: Annotated[PositiveInt | None, CONFIG_ONLY] = None
    trust_remote_code: Annotated[bool, CONFIG_ONLY] = False

    timeout = 600.0  # the wait for a place in a batch is part of it

    @property
    def source(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    @property
    def versions(self) -> Any:
        return versions_of(self.model, self.revision)

    @property
    def pinned(self) -> dict[str, Any]:
        return {"revision": commit_of(self.model, self.revision)}
