"""verl: `reward.custom_reward_function.path=pkg://rewardline.integrations.verl`, with options in `reward_kwargs`.

Every failure stops the run, and raises `ScoringAborted`: some of verl's managers score an `Exception` as 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from rewardline.data.records import Record
from rewardline.integrations._samples import context, sample
from rewardline.integrations._scorer import RunScorer, Scored, shared_scorer
from rewardline.integrations._verl_hooks import ROLLOUT_KEY, extend_managers, stop_run_on_error

__all__ = ["compute_score", "compute_score_async", "compute_score_batch"]

_NOT_OPTIONS = ("rewards", "reward_router_address", "reward_model_tokenizer")
ExtraInfo = Mapping[str, Any] | None

extend_managers()  # verl imports the reward function before it builds the manager


def compute_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: ExtraInfo = None, **options: Any
) -> Record:
    """One sample's `score`, with the same other keys for every sample."""
    return compute_score_batch([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]


async def compute_score_async(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: ExtraInfo = None, **options: Any
) -> Record:
    """`compute_score`, with more samples in flight than verl has threads."""
    with stop_run_on_error():
        row = _sample(data_source, solution_str, ground_truth, extra_info)
        return _Scores((await _scorer(options).score_async([row], _context(extra_info)))[0])


def compute_score_batch(
    data_sources: Sequence[Any],
    solution_strs: Sequence[str],
    ground_truths: Sequence[Any],
    extra_infos: Sequence[ExtraInfo],
    **options: Any,
) -> list[Record]:
    """`compute_score` for the `batch` manager."""
    with stop_run_on_error():
        columns = zip(data_sources, solution_strs, ground_truths, extra_infos, strict=True)
        batch = _scorer(options).score([_sample(*row) for row in columns], _context(*extra_infos))
        return [_Scores(scored) for scored in batch]


class _Scores(Record):
    def __init__(self, scored: Scored) -> None:
        # `acc` is what verl calls a bare score, and what its DAPO recipes filter on.
        super().__init__(score=scored.score, acc=scored.score, unscored=float(scored.result.score is None))
        self.update({f"reward_{name}": part.score for name, part in scored.result.components.items()})

    def __missing__(self, key: object) -> Any:
        if key == 0:  # the `prime` manager reads `result[0]`, and zeroes the batch if it cannot
            return self["score"]
        raise KeyError(key)


def _scorer(passed: Record) -> RunScorer:
    options = {name: value for name, value in passed.items() if name not in _NOT_OPTIONS}
    return shared_scorer(passed.get("rewards"), options)


def _sample(data_source: Any, solution_str: str, ground_truth: Any, extra_info: ExtraInfo) -> Record:
    info = {**(extra_info or {}), "data_source": data_source}
    questions = (info[name] for name in ("question", "problem") if isinstance(info.get(name), str))
    fields = {"prompt": next(questions, None), "finish_reason": info.get("finish_reason")}
    fields |= info.pop(ROLLOUT_KEY, {})
    if info.get("prompt") is not None:
        fields["prompt"] = info["prompt"]
    return sample(fields.pop("completion", solution_str), info, answer=ground_truth, **fields)


def _context(*extra_infos: ExtraInfo) -> Record | None:
    """verl passes no step, but its rollouts name the step of the weights that they came from."""
    steps = ((info or {}).get(name) for info in extra_infos for name in ("global_steps", "max_global_steps"))
    return context(max((step for step in steps if step is not None), default=None))
