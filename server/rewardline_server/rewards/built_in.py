"""What a built-in reward may tell the service about itself, beyond what a plug-in can."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, ClassVar, Literal, TypeVar

from rewardline import Sample, Score


class Marker(Enum):
    """Annotates a parameter. Unmarked, a request may set it freely."""

    CONFIG_ONLY = "only the config may set it"
    LIMIT = "a request may lower it"


CONFIG_ONLY, LIMIT = Marker.CONFIG_ONLY, Marker.LIMIT

SCORE_RANGE = "score_range"
"""The key in `details` for a score that is known only to lie in `[low, high]`. The total takes the worse end."""

F = TypeVar("F", bound=Callable[..., Any])


def ignores(*fields: Literal["completion", "prompt", "answer", "info"]) -> Callable[[F], F]:
    """Declare the fields of a sample that a reward never reads, so that they are not hashed or sent to it."""

    def declare(target: F) -> F:
        target.ignored_fields = frozenset(fields)  # type: ignore[attr-defined]
        return target

    return declare


class BuiltIn:
    """The defaults, which also hold for a built-in that is a function."""

    timeout: ClassVar[float] = 5.0

    @property
    def lowest(self) -> float:
        return 0.0

    @property
    def highest(self) -> float:
        return 1.0

    def score_range(self, size: int) -> tuple[float, float]:
        """The scores that a completion of `size` bytes can get. At a limit, it gets the end that is worse for it."""
        return self.lowest, self.highest

    def reads_earlier_turns(self, answer: bytes) -> bool:
        """Whether turns before the graded one can change the score, given the JSON of the sample's answer."""
        return False

    @property
    def versions(self) -> Any:
        """Versions of the weights or tools that affect scores, for the fingerprint."""
        return None

    @property
    def pinned(self) -> dict[str, Any]:
        """Parameters fixed at start-up, so that a replacement worker loads the same thing."""
        return {}

    @property
    def is_remote(self) -> bool:
        """It only waits on another server, in `call_remote`, and so runs on the event loop."""
        return False

    @property
    def needs_group(self) -> bool:
        return False

    def load(self) -> None:
        """Slow set-up, done in a worker before it takes samples."""

    async def call_remote(self, samples: Sequence[Sample], seconds: float) -> Sequence[Score | Exception]:
        """Score one sample, or with `needs_group` one group."""
        raise NotImplementedError
