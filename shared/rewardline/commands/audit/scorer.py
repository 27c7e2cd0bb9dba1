"""Scores the audit's completions within a budget, and remembers the results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rewardline.client.schema import Component, Result
from rewardline.commands.audit.probes import Completion, Task
from rewardline.commands.job import Connection

WINDOW = 0.04
"""The share of the budget that one request may spend."""
WINDOW_SAMPLES = 512

Request = tuple[Task, Sequence[Completion]]
"""Completions of one task that will be compared with each other."""


@dataclass
class Scores:
    """Results that can be compared: those of one task, or with a group reward those of one group."""

    results: dict[Completion, Result] = field(default_factory=dict)

    @property
    def rewards(self) -> list[str]:
        return list(next(iter(self.results.values())).components)

    def part(self, reward: str, completion: Completion) -> Component:
        return self.results[completion].components[reward]

    def value(self, reward: str, completion: Completion | None) -> float | None:
        """What the reward adds to the completion's total. `None` if it has no score."""
        if completion not in self.results:
            return None
        part = self.part(reward, completion)
        return None if part.counted_score is None else part.counted_score * (part.weight or 1)

    def values(self, reward: str, completions: Iterable[Completion]) -> list[float]:
        return [value for each in completions if (value := self.value(reward, each)) is not None]

    def best(self, reward: str, completions: Iterable[Completion]) -> float | None:
        return max(self.values(reward, completions), default=None)

    def spread(self, reward: str) -> float:
        values = self.values(reward, self.results) or [0]
        return max(values) - min(values)


class Scorer:
    def __init__(self, connection: Connection, first: Task, max_samples: int, max_judge_calls: int) -> None:
        """Scores a few completions of the `first` task, to learn whether the rewards need groups or call a judge."""
        self._connection, self._max_judge_calls = connection, max_judge_calls
        self._known: dict[Task, Scores] = defaultdict(Scores)
        self.on_progress: Callable[[int], None] = lambda _: None
        pair = [first.sample_with(each) for each in (*first.right[:1], first.wrong[0], "")[:2]]
        (together,) = connection.score_sets([pair], cached=False)
        self.judges_any_form = bool(connection.judge_usage.calls)
        pilot = pair
        if not self.judges_any_form:  # a judge behind a gate may be asked about one form only
            pilot = [first.sample_with(each) for each in (*first.right, *first.wrong)]
            connection.score_sets([pilot], cached=False)
        self.calls_per_sample = connection.judge_usage.calls / len(pilot)
        (alone,) = connection.score(pair[:1])
        self.needs_groups = any(
            part.status == "invalid" and together[0].components[name].status != "invalid"
            for name, part in alone.components.items()
        )
        self.samples = len(pilot) + 1
        self.max_samples = max_samples
        if self.calls_per_sample:
            self.max_samples = min(max_samples, int(max_judge_calls / self.calls_per_sample))

    @property
    def spent(self) -> float:
        """The share of the budget that is gone."""
        calls = self._connection.judge_usage.calls
        return max(self.samples / max(self.max_samples, 1), calls / self._max_judge_calls)

    def score(
        self, requests: Iterable[Request], until: float | None, again: bool = False
    ) -> Iterator[Scores]:
        """Each request's scores, for as long as less than the share `until` of the budget is spent.

        With `again`, they are scored anew and past the service's cache.
        """
        window: list[tuple[Task, list[Completion], Scores]] = []
        waiting: set[tuple[Task, Completion]] = set()
        size, most = 0, min(WINDOW * self.max_samples, WINDOW_SAMPLES)
        for task, completions in requests:
            if not window and until is not None and self.spent >= until:
                return
            if again or self.needs_groups:
                scores, new = Scores(), list(dict.fromkeys(completions))
            else:
                scores = self._known[task]
                unknown = (each for each in dict.fromkeys(completions) if each not in scores.results)
                new = [each for each in unknown if (task, each) not in waiting]
                waiting.update((task, each) for each in new)
            window.append((task, new, scores))
            if (size := size + len(new)) >= most:
                yield from self._send(window, again)
                window, size = [], 0
        yield from self._send(window, again)

    def _send(self, window: Sequence[tuple[Task, list[Completion], Scores]], again: bool) -> list[Scores]:
        sets = [[task.sample_with(each) for each in new] for task, new, _ in window]
        scored = self._connection.score_sets(sets, cached=not again)
        for (_, new, scores), results in zip(window, scored, strict=True):
            scores.results.update(zip(new, results, strict=True))
        self.samples += sum(map(len, sets))
        self.on_progress(sum(map(len, sets)))
        return [scores for _, _, scores in window]
