"""Reasons to save and stop: a signal, too many `null` scores, or a generator that no longer matches the policy."""

import signal
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from types import FrameType

from rewardline import Result, RewardlineError
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.rollout.rollouts import Group, by_source, flatten
from rewardline_trainer.run.progress import console

# Null scores are judged over several steps, so that one unlucky batch of broken rows ends no run.
NULL_WINDOW_STEPS = 5
# With overlap the gap includes the latest updates, and one large update is no fault.
OVERLAP_STEPS = 3


class Guards:
    def __init__(self, config: TrainConfig, ranks: Ranks) -> None:
        self._config, self._ranks = config, ranks
        self._signal: str | None = None
        self._results: dict[str, deque[list[Result]]] = {}
        """Each source's results in its latest steps. The empty name holds the whole run's."""
        self._large_gaps = 0
        self._gap_was_ever_small = False

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        def stop(number: int, _: FrameType | None) -> None:
            self._signal = signal.Signals(number).name
            signal.signal(signal.SIGINT, signal.default_int_handler)
            console.print("Saving after this step; Ctrl-C quits without saving")

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def check_for_stop(self) -> None:
        for name in self._ranks.gather(lambda: self._signal):
            if name:
                raise RewardlineError(f"received {name}")

    def check_scores(self, groups: Sequence[Group]) -> None:
        """A source is also judged alone, once it has had a whole window, so that a small one cannot fail unseen."""
        for name, own in ({"": list(groups)} | by_source(groups)).items():
            window = self._results.setdefault(name, deque(maxlen=NULL_WINDOW_STEPS))
            window.append([rollout.result for rollout in flatten(own)])
            if not name or len(window) == NULL_WINDOW_STEPS:
                self._check_null_share(list(chain.from_iterable(window)), name)

    def check_evaluation(self, groups: Sequence[Group]) -> None:
        for name, own in (by_source(groups) or {"": list(groups)}).items():
            self._check_null_share([rollout.result for rollout in flatten(own)], name)

    def check_gap(self, gap: float | None, staleness: float = 0) -> None:
        if gap is None or (bound := self._config.max_logprob_gap) is None:
            return
        is_small = gap <= bound * max(staleness, 1)  # false for NaN
        self._gap_was_ever_small |= is_small
        self._large_gaps = 0 if is_small else self._large_gaps + 1
        if self._large_gaps >= (OVERLAP_STEPS if self._config.overlap else 1):
            allowance = f" times a staleness of {staleness:g}" if staleness > 1 else ""
            raise RewardlineError(
                f"the generator's and the trainer's log-probabilities differ by {gap:.3g} a token, "
                f"above max_logprob_gap ({bound:g}){allowance}. {self._likely_cause()}"
            )

    def _check_null_share(self, results: Sequence[Result], source: str) -> None:
        unscored = [result for result in results if result.score is None]
        if len(unscored) <= self._config.reward.max_null_share * len(results):
            return
        causes = Counter(
            f"{name} is {part.status}: {part.reason}"
            for result in unscored
            for name, part in result.components.items()
            if part.status == result.status
        )
        cause = causes.most_common(1)[0][0] if causes else "the total is not finite"
        scores = f"scores of {source}" if source else "scores"
        raise RewardlineError(
            f"{len(unscored)} of the last {len(results)} {scores} are null. Most often, {cause}"
        )

    def _likely_cause(self) -> str:
        if not self._gap_was_ever_small:
            return (
                "It was so before any update, so the generator computes another model: "
                "look for quantisation, or an architecture that vLLM loads differently"
            )
        if self._config.overlap:
            return (
                "With `overlap` it includes the latest changes to the policy, so the learning rate may be too high. "
                "If it stays without `overlap`, new weights are not reaching the generator"
            )
        if self._config.generator.url:
            return "The server is likely not on the latest weights: was it restarted, or does another run use it?"
        return (
            "The generator is not following the weights, or the policy has diverged and rounding now matters"
        )
