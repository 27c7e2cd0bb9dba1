"""A turn that was cut off under an unknown chat template may be reasoning or an answer. It gets the worse score.

Otherwise a policy could escape a penalty on its final text by writing until the token limit.
"""

from collections.abc import Awaitable, Callable, Sequence

from rewardline import Component
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.undecided import extremes, one_of

ScoreSamples = Callable[[Sequence[RawSample]], Awaitable[list[Component]]]


async def score_both_readings(score: ScoreSamples, samples: Sequence[RawSample]) -> list[Component]:
    unsure = [index for index, sample in enumerate(samples) if _has_two_readings(sample)]
    as_answers = [samples[index].with_fields(finish_reason="stop") for index in unsure]
    components = await score([*samples, *as_answers])
    for index, as_answer in zip(unsure, components[len(samples) :], strict=True):
        if components[index].score is not None and as_answer.score != components[index].score:
            components[index] = one_of([*extremes(components[index]), *extremes(as_answer)])
    return components[: len(samples)]


def _has_two_readings(sample: RawSample) -> bool:
    fields = sample.fields
    if fields.get("finish_reason") != b'"length"':
        return False
    is_known = sample.reasoning.opened is not None or fields.get("reasoning_opened", b"null") != b"null"
    is_closed = sample.is_text and b"</think>" in fields["completion"]
    return not (is_known or is_closed)
