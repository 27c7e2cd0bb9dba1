"""Score a few rows of each source before any model loads, to refuse a run that could not be scored."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from rewardline import Client, ConfigError, DataError, Result
from rewardline.runs.solved import TOTAL, VERIFIERS, SolvedRule
from rewardline_trainer.config import DataSource, TrainConfig
from rewardline_trainer.rollout.evaluation import spread
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.setup import RolloutSetup

ROWS = 16
_NEED_ONLY_A_ROW = VERIFIERS - {"tool_call"}


def check_rewards(config: TrainConfig, setup: RolloutSetup) -> None:
    eval_sets = defaultdict(list)
    for prompt in setup.eval_prompts:
        eval_sets[prompt.source.name].append(prompt)
    # pass@k needs to know what is solved in the evaluation sets, and `set_aside` in the training sets.
    sets = chain(
        ((prompts, config.set_aside is not None) for prompts in setup.train_prompts),
        ((prompts, True) for prompts in eval_sets.values()),
    )
    names: set[str] = set()
    for prompts, needs_solved in sets:
        source = prompts[0].source
        if not config.is_scored(source):
            continue
        results = _score_blanks(spread(prompts, ROWS), setup.service.url, config)
        rule = setup.service.solved_rule(source)
        _check_rows(source, results, rule, config.reward.max_null_share)
        names.update(*(each.components for each in results), *map(rule.deciding, results))
        if needs_solved:
            _check_solved(source, results, rule)
    if names and config.solved.reward not in (None, TOTAL, *names):
        raise ConfigError(f"is none of the run's rewards: {', '.join(sorted(names))}", "solved.reward")


def _score_blanks(prompts: Sequence[Prompt], url: str, config: TrainConfig) -> list[Result]:
    """One result for each prompt. Its samples have all the fields of a rollout, and a group has two of them."""
    source = prompts[0].source
    blank = {"completion": "", "finish_reason": "stop", "num_tokens": 1, "token_ids": [0]}
    episode = {"turn_rewards": [0], "total_reward": 0} if source.environment else {}
    samples = [
        each.sample.model_copy(update=blank | {"group": each.row, "info": each.sample.info | episode})
        for each in prompts
    ]
    settings = config.reward
    with Client(url, timeout=settings.timeout, retry_seconds=settings.retry_seconds, record=False) as client:
        return client.score(samples * 2, source.rewards, context=config.reward_context(0)).results[
            : len(samples)
        ]


def _check_rows(source: DataSource, results: list[Result], rule: SolvedRule, max_share: float) -> None:
    """Only an `invalid` task counts. In an environment, other rewards than verifiers may need a real episode."""
    causes = [
        [
            f"{name}: {part.reason}"
            for name, part in result.components.items()
            if part.status == "invalid" and (not source.environment or rule.type_of(name) in _NEED_ONLY_A_ROW)
        ]
        for result in results
    ]
    if len(invalid := list(filter(None, causes))) > max_share * len(results):
        raise DataError(
            f"{source}: {len(invalid)} of the {len(results)} rows that were tried cannot be scored "
            f"({invalid[0][0]}). Name their fields in `columns`. An override such as data.eval=FILE replaces "
            "all of a source's options, and data.eval.path=FILE keeps them"
        )


def _check_solved(source: DataSource, results: list[Result], rule: SolvedRule) -> None:
    for result in results:
        applied = [name for name, part in result.components.items() if part.status != "skipped"]
        if applied and not rule.deciding(result):
            raise ConfigError(
                f"is needed to know which rollouts of {source} are right. "
                f"Name one of {', '.join(applied)}, or `{TOTAL}` for their weighted sum",
                "solved.reward",
            )
