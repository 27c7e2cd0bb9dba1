"""The endless stream of training prompts: which source comes next, and which of its prompts."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, chain

from rewardline_trainer.config import TrainConfig
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.rollouts import Rollout

GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Cursor:
    """A place in the stream. All else follows from the seed, so a resumed run sees the same prompts."""

    seen: int = 0
    by_source: dict[str, int] = field(default_factory=dict)
    """How far each source's shuffled epochs have been read, prompts that were set aside included."""
    returned: tuple[str, ...] = ()
    """Prompts, as `source/row`, that were read but not trained on. They come first."""

    @property
    def started(self) -> int:
        return self.seen - len(self.returned)

    def returning(self, prompts: Sequence[Prompt]) -> "Cursor":
        return replace(self, returned=(*map(_key, prompts), *self.returned))


@dataclass
class Difficulty:
    """The state of `set_aside`. Both dicts are keyed by prompt, as `source/row`."""

    streaks: dict[str, int] = field(default_factory=dict)
    """How many times in a row its whole group solved it."""
    returns_at: dict[str, int] = field(default_factory=dict)
    """The step until which it is set aside."""


class Mixture:
    def __init__(
        self, sources: Sequence[Sequence[Prompt]], config: TrainConfig, difficulty: Difficulty
    ) -> None:
        self._sources, self._config, self.difficulty = sources, config, difficulty
        weights = [prompts[0].source.weight for prompts in sources]
        self._bounds = [total / sum(weights) for total in accumulate(weights[:-1])]
        self._phase = random.Random(f"{config.seed}/mixture").random()

    def take(self, cursor: Cursor, count: int) -> tuple[list[Prompt], Cursor]:
        # A returned prompt that the data no longer has is skipped.
        known = {_key(each): each for each in chain(*self._sources)} if cursor.returned else {}
        taken, read = [known[key] for key in cursor.returned[:count] if key in known], dict(cursor.by_source)
        seen = cursor.seen + count - len(taken)
        for place in range(cursor.seen, seen):
            # Multiples of the golden ratio spread evenly, so even a short stretch has the weights' shares.
            prompts = self._sources[bisect_right(self._bounds, (self._phase + place * GOLDEN_RATIO) % 1)]
            name = prompts[0].source.name or ""
            prompt, read[name] = self._next(prompts, read.get(name, 0))
            taken.append(prompt)
        return taken, Cursor(seen, read, cursor.returned[count:])

    def update_difficulty(self, groups: Sequence[Sequence[Rollout]], step: int) -> dict[str, float]:
        """Set aside the prompts that keep being solved, and bring back those whose time is up."""
        if not (settings := self._config.set_aside):
            return {}
        streaks, returns_at = self.difficulty.streaks, self.difficulty.returns_at
        for key in [key for key, due in returns_at.items() if due <= step]:
            del returns_at[key]
        for group in groups:
            key = _key(group[0].prompt)
            verdicts = [rollout.solved for rollout in group]
            if False in verdicts:
                streaks.pop(key, None)
            elif None not in verdicts:
                streaks[key] = streaks.get(key, 0) + 1
                if streaks[key] >= settings.after:
                    returns_at[key] = step + settings.steps
        return {"prompts_set_aside": len(returns_at)}

    def _next(self, prompts: Sequence[Prompt], start: int) -> tuple[Prompt, int]:
        """The next prompt that is not set aside, and the place after it. If all are set aside, none is skipped."""
        seed = self._config.seed
        label = seed if len(self._sources) == 1 else f"{seed}/{prompts[0].source.name}"

        def at(place: int) -> Prompt:
            epoch, offset = divmod(place, len(prompts))
            return prompts[_order(len(prompts), f"{label}/{epoch}")[offset]]

        aside = self.difficulty.returns_at if self._config.set_aside else {}
        places = range(start, start + 2 * len(prompts))  # these hold a whole epoch
        place = next((place for place in places if _key(at(place)) not in aside), start)
        return at(place), place + 1


def _key(prompt: Prompt) -> str:
    return f"{prompt.source.name or ''}/{prompt.row}"


@lru_cache(maxsize=256)
def _order(size: int, seed: str) -> list[int]:
    return random.Random(seed).sample(range(size), size)
