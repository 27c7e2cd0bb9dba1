"""Whether a rollout solved its prompt: the one rule behind pass@k, `set_aside`, the report and `export`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rewardline.client.schema import Component, Result
from rewardline.runs.format import RunFolder, SavedRollout

TOTAL = "total"
VERIFIERS = frozenset(
    {"code", "exact_match", "f1", "ifeval", "math", "multiple_choice", "reasoning_gym", "sql", "tool_call"}
)
"""The types of reward that tell a right answer from a wrong one."""
SHAPING = frozenset({"cosine_length", "format", "length", "reasoning_steps", "repetition", "tool_use"})
_ALTERNATIVES = frozenset({"fallback", "max"})
"""One right part is enough for these composites, so their own score is the verdict."""


@dataclass(frozen=True)
class SolvedRule:
    score: float = 1.0
    reward: str | None = None
    """The reward that must reach `score`, or `total`. A result that lacks it gets the default."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The type of each reward whose name is not its type."""

    @classmethod
    def of_run(cls, folder: RunFolder) -> "SolvedRule":
        match folder.read_config().get("solved"):
            case {"score": int() | float() as score, "reward": str() | None as reward}:
                return cls(score, reward)
        return cls()

    def is_solved(self, rollout: SavedRollout) -> bool | None:
        """The trainer's own verdict. A recording or an older run has none, and is judged by its rewards' names."""
        return self.verdict(rollout.result) if rollout.solved is None else rollout.solved

    def verdict(self, result: Result) -> bool | None:
        """`None` if there is no score, or if it is not known which reward decides."""
        deciding = self.deciding(result)
        if not deciding or any(part.status in ("invalid", "error") for part in deciding.values()):
            return None
        # A part that a gate skipped has no score. Weights that add up to 1 may fall just short of it.
        return all(part.score is not None and part.score >= self.score - 1e-9 for part in deciding.values())

    def deciding(self, result: Result) -> dict[str, Component]:
        """The rewards that must all reach `score`: the verifiers, or else the only one that is not shaping."""
        applied = {name: part for name, part in result.components.items() if part.status != "skipped"}
        parts = dict(self._leaves(applied))
        if self.reward and (named := (parts | applied).get(self.reward)):
            return {self.reward: named}
        if applied and (self.reward == TOTAL or self.score > 1):  # no verifier gives more than 1
            return {TOTAL: Component(score=result.score, status=result.status)}
        if verifiers := {name: part for name, part in parts.items() if self._verifies(name, part)}:
            return verifiers
        others = {name: part for name, part in parts.items() if self.type_of(name) not in SHAPING} or parts
        return others if len(others) == 1 else {}

    def type_of(self, name: str) -> str:
        return self.types.get(name, name)

    def _leaves(self, components: Mapping[str, Component]) -> Iterator[tuple[str, Component]]:
        """Composites are replaced by their parts, and penalties are left out."""
        for name, part in components.items():
            if part.weight < 0:
                continue
            if part.components and self.type_of(name) not in _ALTERNATIVES:
                yield from self._leaves(part.components)
            else:
                yield name, part

    def _verifies(self, name: str, part: Component) -> bool:
        inner = self._leaves(part.components or {})
        return self.type_of(name) in VERIFIERS or any(self._verifies(*each) for each in inner)
