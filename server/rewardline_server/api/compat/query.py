"""Options in the URL, for callers that can set nothing else."""

from typing import Annotated, Any

from pydantic import Field

from rewardline.internal.config import Section


class RunOptions(Section):
    run: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name under which the service records these samples."""
    fingerprint: str | None = None
    """If it differs from the service's for these rewards, the answer is 409."""

    @property
    def context(self) -> dict[str, Any]:
        return {"run": self.run} if self.run else {}
