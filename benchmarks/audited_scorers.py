"""Other projects' scorers, each as a function of a completion and a gold answer, and served as a plug-in."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from rewardline import Sample, reward


@cache
def _verl(name: str) -> Any:
    """One file of verl's `reward_score`, without the import of Ray and torch that its package makes."""
    path = Path(find_spec("verl").origin).parent / "utils" / "reward_score" / f"{name}.py"
    spec = spec_from_file_location(name, path)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def verl_gsm8k(completion: str, gold: str) -> float:
    return _verl("gsm8k").compute_score(completion, gold)


def verl_math(completion: str, gold: str) -> float:
    return _verl("math_reward").compute_score(completion, gold)


def verl_dapo(completion: str, gold: str) -> float:
    return _verl("math_dapo").compute_score(completion, gold)["score"]


def trl_accuracy(completion: str, gold: str) -> float | None:
    from trl.rewards import accuracy_reward

    return accuracy_reward([[{"role": "assistant", "content": completion}]], [gold])[0]


def math_verify(completion: str, gold: str) -> float:
    from math_verify import parse, verify

    return float(verify(parse(f"${gold}$"), parse(completion)))


def gym_default(completion: str, gold: str) -> float:
    """reasoning-gym's own extraction, and the scorer that its tasks inherit."""
    from reasoning_gym.dataset import ProceduralDataset
    from reasoning_gym.utils import extract_answer

    return ProceduralDataset.score_answer(None, extract_answer(completion), {"answer": gold})


SCORERS = [verl_gsm8k, verl_math, verl_dapo, trl_accuracy, math_verify, gym_default]


def _serve(scorer: Callable[[str, str], float | None]) -> Any:
    @reward(name=scorer.__name__)
    def served(sample: Sample) -> float | None:
        return scorer(sample.text, sample.answer)

    return served


for _scorer in SCORERS:
    globals()[f"served_{_scorer.__name__}"] = _serve(_scorer)
