"""Runs a reward in worker processes, and turns each way that a call can fail into a component."""

import itertools
from collections.abc import Sequence
from typing import Any

from rewardline import Component
from rewardline.internal import json_text
from rewardline_server.registry.returns import unscored
from rewardline_server.registry.reward_type import Setup
from rewardline_server.rewards.built_in import SCORE_RANGE
from rewardline_server.runners.dispatch import Runners
from rewardline_server.runners.workers.messages import Call, Failure, Outcome
from rewardline_server.samples.raw_sample import Groups, hash_bytes
from rewardline_server.samples.slices import FEW_SAMPLES, yield_to_loop

MAX_BATCH = 128
LIMITS = ("time", "memory", "recursion")

_read_component = Component.__pydantic_validator__.validate_json


class LimitComponent(Component):
    """The score of a completion that exceeded a limit. Load can contribute to that, so it is not cached."""


async def run_in_workers(
    runners: Runners,
    setup: Setup,
    groups: Groups,
    context: dict[str, Any],
    keys: Sequence[bytes] | None = None,
) -> list[list[Component]]:
    """Each group's components. Unless the reward scores groups, each holds one sample.

    A group with the key of one that is being scored shares its result.
    """
    pool = setup.type.definition.name, setup.model
    is_verifier = setup.type.is_built_in and not setup.type.definition.model

    def call_on(batch: range) -> Call:
        samples = [
            (sample.select(setup.reads), sample.reasoning.opened, sample.last_turn)
            for index in batch
            for sample in groups[index]
        ]
        return Call(setup.params, samples, context, setup.timeout)

    results: list[list[Component]] = [[]] * len(groups)
    unexplained: list[tuple[int, Call, Failure]] = []
    smaller: list[range] = []

    def collect(batch: range, call: Call, outcome: Outcome) -> None:
        if not isinstance(outcome, Failure):
            components = map(_read_component, outcome)
            for index in batch:
                results[index] = list(itertools.islice(components, len(groups[index])))
        elif len(batch) > 1 and outcome.kind != "unavailable":
            smaller.extend(_narrow(batch, outcome))
        elif outcome.kind in LIMITS and is_verifier:
            unexplained.append((batch[0], call, outcome))
        else:
            for index in batch:
                results[index] = [_failed(outcome) for _ in groups[index]]

    size = MAX_BATCH if setup.type.signature.takes_many and not setup.needs_group else 1
    batches = [range(start, min(start + size, len(groups))) for start in range(0, len(groups), size)]
    call_keys = [b"".join(keys[batch.start : batch.stop]) for batch in batches] if keys else None
    while batches:
        calls = [call_on(batch) for batch in batches]
        outcomes = await runners.call_workers(pool, calls, call_keys)
        if len(groups) > FEW_SAMPLES:
            await yield_to_loop()
        for answered in zip(batches, calls, outcomes, strict=True):
            collect(*answered)
        batches, smaller, call_keys = smaller, [], None
    if not unexplained:
        return results

    # Passing a limit is the completion's fault, unless the task passes it with an empty completion too.
    blanks = [_blank(call) for _, call, _ in unexplained]
    outcomes = await runners.call_workers(pool, blanks, [_key(call) for call in blanks])
    for (index, _, failure), outcome in zip(unexplained, outcomes, strict=True):
        results[index] = [
            _blame(failure, outcome, setup.traits.score_range(each.size)) for each in groups[index]
        ]
    return results


def _narrow(batch: range, failure: Failure) -> list[range]:
    """Smaller batches that close in on the samples at fault."""
    if failure.kind in ("raised", "invalid", "recursion"):
        return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [range(index, index + 1) for index in batch]  # halving would pay for a new worker at each level


def _blank(call: Call) -> Call:
    """What differs within a group is the same in all its blank calls, which are therefore made once."""
    empty = {"completion": b'""', "num_tokens": b"0", "finish_reason": b"null"}
    return call._replace(samples=[(fields | empty, False, None) for fields, _, _ in call.samples], blank=True)


def _key(call: Call) -> bytes:
    fields = [name.encode() + hash_bytes(data) for each, _, _ in call.samples for name, data in each.items()]
    return hash_bytes(json_text.encode([call.params, call.context, call.timeout]) + b"".join(fields))


def _blame(failure: Failure, blank: Outcome, score_range: tuple[float, float]) -> Component:
    if not isinstance(blank, Failure):
        reason, details = f"checking the completion {failure.reason}", {SCORE_RANGE: list(score_range)}
        return LimitComponent(score=score_range[0], status="ok", reason=reason, details=details)
    if blank.kind in LIMITS:
        return unscored("invalid", f"reading the answer {blank.reason}")
    return _failed(blank)


def _failed(failure: Failure) -> Component:
    return unscored("invalid" if failure.kind == "invalid" else "error", failure.reason)
