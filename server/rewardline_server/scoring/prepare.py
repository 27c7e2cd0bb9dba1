"""What a specification does to a sample before its reward sees it: `when`, `answer_from` and `reasoning`."""

from dataclasses import replace

from rewardline import Component, InvalidTask, RewardSpec
from rewardline.completion.reasoning import Reasoning
from rewardline_server.registry.returns import unscored
from rewardline_server.samples.raw_sample import PathFinder, RawSample


def changes_samples(spec: RewardSpec) -> bool:
    return bool(spec.when or spec.answer_from or "reasoning" in spec.options)


def fields_read(spec: RewardSpec) -> set[str]:
    fields = {"info"} if spec.when else set()
    return fields | {spec.answer_from.partition(".")[0]} if spec.answer_from else fields


class Preparer:
    def __init__(self, spec: RewardSpec) -> None:
        self._spec = spec
        self._paths = PathFinder()
        self._reasoning: Reasoning | None = None

    def prepare(self, sample: RawSample) -> RawSample | Component:
        """The sample to score, or its component if it is not to be scored."""
        try:
            for key, wanted in (self._spec.when or {}).items():
                values = wanted if isinstance(wanted, list) else [wanted]
                if not self._paths.has_value(sample, f"info.{key.removeprefix('info.')}", values):
                    return unscored("skipped", f"`when` does not match {key[:100]}")
            if self._spec.answer_from:
                sample = self._paths.with_answer_from(sample, self._spec.answer_from)
        except InvalidTask as error:
            return unscored("invalid", str(error))
        if option := self._spec.options.get("reasoning"):
            self._reasoning = self._reasoning or replace(sample.reasoning, opened=option == "opened")
            sample = replace(sample, reasoning=self._reasoning)
        return sample
