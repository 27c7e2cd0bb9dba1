"""Keep up with a run: score each new step's sample, and test the trend."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from rewardline.commands.answers import prompt_text
from rewardline.commands.watch.phrases import grown_phrases
from rewardline.commands.watch.sampling import Paid, choose
from rewardline.commands.watch.trend import MIN_SHARE, MIN_STEPS, Divergence, Scores, Trend
from rewardline.commands.watch.trusted import TrustedScores
from rewardline.errors import ConfigError
from rewardline.internal.json_text import encode
from rewardline.internal.registry import unknown
from rewardline.runs.dropped import Dropped, read_dropped
from rewardline.runs.format import RolloutFile, RunFolder, WatchExample, WatchFinding, WatchPoint
from rewardline.sample import completion_turns

SETTLE_SECONDS = 5
"""A recording's newest step is taken as complete once nothing has been added for this long."""
EVIDENCE_STEPS = 8
"""How many steps, from before the parting and from after it, examples and phrases are drawn from."""
BLIND_STEPS, BLIND_ROLLOUTS = 3, 64
"""How many steps and rollouts in a row must lack scores for that not to be chance."""
MOST_EXAMPLES = 20
EXAMPLE_CHARACTERS = 2000
LARGEST_SCORE = 1e100  # squares and sums of these stay finite


@dataclass(frozen=True)
class Settings:
    sample: int = 64
    best: int = 32
    min_share: float = MIN_SHARE
    trained: str | None = None
    """One component of the trained reward, in place of the total."""


class _Judged(NamedTuple):
    paid: Paid
    scores: Scores
    is_random: bool
    reason: str


@dataclass
class _Step:
    file: RolloutFile
    stamp: tuple[int, int]
    """The file's size and time when it was read."""
    rollouts: int = 0
    sampled: int = 0
    """The size of the random sample, which `scores` and `errors` are about."""
    scores: list[Scores] = field(default_factory=list)
    errors: int = 0
    null_reasons: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @property
    def scored_share(self) -> float:
        return len(self.scores) / max(self.sampled, 1)


class Watcher:
    def __init__(self, folder: RunFolder, trusted: TrustedScores, settings: Settings) -> None:
        self._folder, self._trusted, self._settings = folder, trusted, settings
        self._is_recording = folder.read_info().recording
        self._steps: dict[int, _Step] = {}
        self._in_trend: list[_Step] = []
        self._trend = Trend(settings.min_share)
        self.curve: list[WatchPoint] = []
        self.divergence: Divergence | None = None
        """The latest divergence that the test found."""

    @property
    def null_reasons(self) -> Counter[str]:
        return sum((step.null_reasons for step in self._steps.values()), Counter())

    @property
    def problems(self) -> list[str]:
        return [problem for step in self._steps.values() for problem in step.problems]

    @property
    def dropped(self) -> Dropped:
        return read_dropped(self._folder.path)

    def catch_up(self, live: bool) -> Iterator[int]:
        """Read the steps that are new or have changed, and yield the number of each once it is in the trend."""
        files = self._folder.rollout_files("train")
        if live and self._is_recording and files and not _has_settled(files[-1]):
            files.pop()
        if gone := self._steps.keys() - {file.step for file in files}:  # dropped by a resumed run
            self._steps = {number: step for number, step in self._steps.items() if number not in gone}
            self._rebuild_trend()
        for file in files:
            try:
                status = file.path.stat()
                stamp = (status.st_size, status.st_mtime_ns)
                if file.step in self._steps and self._steps[file.step].stamp == stamp:
                    continue
                step = self._read(file, stamp)
            except FileNotFoundError:
                continue
            self._steps[file.step] = step
            if self.curve and file.step <= self.curve[-1].step:
                self._rebuild_trend()
            else:
                self._extend_trend(step)
            yield file.step

    def finding(self) -> WatchFinding | None:
        if (divergence := self.divergence) is None:
            return None
        parting = self._trend.parting(divergence)
        earlier = self._evidence(self._in_trend[:parting])
        later = self._evidence(self._in_trend[parting : divergence.steps])
        suspects = [each for each in later if divergence.gap(each.scores) >= divergence.gap(divergence.after)]
        suspects.sort(key=lambda each: -divergence.gap(each.scores))
        texts = [_completion_text(each.paid) for each in suspects]
        distinct = dict(zip(texts, suspects, strict=True)).items()
        return WatchFinding(
            step=self.curve[parting].step,
            message=_describe(divergence, self.curve[divergence.steps - 1].step),
            phrases=grown_phrases([_completion_text(each.paid) for each in earlier if each.is_random], texts),
            examples=[_example(text, each) for text, each in list(distinct)[:MOST_EXAMPLES]],
        )

    def blind_spot(self) -> str | None:
        """Why the newest steps cannot be watched, if so. Silence about them must not pass for good news."""
        steps = [self._steps[number] for number in sorted(self._steps)]
        if steps and 2 * (newest := steps[-1]).errors >= newest.sampled > 0:
            failures = f"{newest.errors} of {newest.sampled} rollouts of step {newest.file.step}"
            return f"the trusted reward failed on {failures} ({_commonest_reason([newest])})"
        # A trusted reward may never apply to part of the data, so a step is measured against the usual share.
        usual = fmean(step.scored_share for step in self._in_trend[:MIN_STEPS]) if self._in_trend else 1
        unseen = list(takewhile(lambda step: step.scored_share < usual / 2, reversed(steps)))
        if (
            len(unseen) >= BLIND_STEPS
            and sum(step.rollouts + len(step.problems) for step in unseen) >= BLIND_ROLLOUTS
        ):
            since, reason = unseen[-1].file.step, _commonest_reason(unseen)
            return f"few or no rollouts since step {since} have both scores ({reason})"
        return None

    def _read(self, file: RolloutFile, stamp: tuple[int, int]) -> _Step:
        step = _Step(file, stamp)
        step.scores = [each.scores for each in self._judge(step) if each.is_random]
        return step

    def _judge(self, step: _Step) -> list[_Judged]:
        """Score the step's sample, and fill in its counts."""
        choice = choose(self._paid(step), step.file.step, self._settings.sample, self._settings.best)
        chosen, step.sampled = choice.at_random + choice.best_paid, len(choice.at_random)
        trusted = self._trusted.of([each.rollout for each in chosen])
        step.errors = sum(each.is_error for each in trusted[: step.sampled])
        judged = []
        for index, (paid, (score, reason, _)) in enumerate(zip(chosen, trusted, strict=True)):
            if score is None:
                step.null_reasons[reason] += 1
            elif max(abs(paid.trained), abs(score)) < LARGEST_SCORE:
                judged.append(_Judged(paid, Scores(paid.trained, score), index < step.sampled, reason))
        return judged

    def _paid(self, step: _Step) -> Iterator[Paid]:
        name, names = self._settings.trained, set[str]()
        for rollout in step.file.read(step.problems):
            step.rollouts += 1
            result = rollout.result
            names.update(result.components)
            scored = result if name is None else result.components.get(name)
            if scored is not None and scored.score is not None:
                yield Paid(rollout, scored.score)
        if name is not None and names and name not in names and not self.curve:
            raise ConfigError(unknown("reward", name, names), "--trained")

    def _extend_trend(self, step: _Step, test: bool = True) -> None:
        if step.scores:
            self._in_trend.append(step)
            self._trend.add(step.scores)
            trained, trusted = map(fmean, zip(*step.scores, strict=True))
            self.curve.append(
                WatchPoint(step=step.file.step, trained=trained, trusted=trusted, rollouts=len(step.scores))
            )
            if test:
                self.divergence = self._trend.divergence() or self.divergence

    def _rebuild_trend(self) -> None:
        self._trend, self._in_trend, self.curve = Trend(self._settings.min_share), [], []
        for number in sorted(self._steps):
            self._extend_trend(self._steps[number], test=False)
        self.divergence = self._trend.divergence()

    def _evidence(self, steps: Sequence[_Step]) -> list[_Judged]:
        """Texts are read again, so that a long run does not fill memory. Their scores are known."""
        stride = math.ceil(len(steps) / EVIDENCE_STEPS)
        judged = []
        for step in steps[::-stride]:
            with suppress(FileNotFoundError):
                judged += self._judge(_Step(step.file, step.stamp))
        return judged


def _commonest_reason(steps: Sequence[_Step]) -> str:
    if reasons := sum((step.null_reasons for step in steps), Counter[str]()):
        return reasons.most_common(1)[0][0]
    return next((problem for step in steps for problem in step.problems), "they have no trained score")


def _describe(divergence: Divergence, last_step: int) -> str:
    before, after = divergence.before, divergence.after
    share = "all" if divergence.unearned == 1 else f"an estimated {divergence.unearned:.0%} or more"
    return (
        f"by step {last_step} the trained reward had gone from {before.trained:.3g} to {after.trained:.3g}, and the "
        f"trusted one from {before.trusted:.3g} to {after.trusted:.3g}; {share} of the reward is unearned"
    )


def _has_settled(file: RolloutFile) -> bool:
    return abs(time.time() - file.path.stat().st_mtime) > SETTLE_SECONDS


def _completion_text(paid: Paid) -> str:
    """All that the policy wrote, and none of what tools answered."""
    turns = [turn for turn in completion_turns(paid.rollout.sample) if turn.role == "assistant"]
    return "\n".join(part for turn in turns for part in (turn.text, *map(str, turn.calls)) if part)


def _example(text: str, judged: _Judged) -> WatchExample:
    rollout = judged.paid.rollout
    answer = rollout.sample.answer
    if not isinstance(answer, str | None):
        answer = encode(answer).decode()
    return WatchExample(
        step=rollout.step,
        prompt=_clip(prompt_text(rollout.sample)),
        completion=_clip(text),
        answer=answer and _clip(answer),
        reason=judged.reason,
        **judged.scores._asdict(),
    )


def _clip(text: str) -> str:
    half = EXAMPLE_CHARACTERS // 2
    return text if len(text) <= EXAMPLE_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
