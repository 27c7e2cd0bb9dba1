"""Rewards as people write them for inspect_ai and verifiers. They know nothing of Rewardline."""

import verifiers as vf
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, match, scorer

numeric = match(numeric=True)


@scorer(metrics=[accuracy()])
def brief(words: int = 3):
    async def score(state, target):
        limit = state.metadata.get("limit", words)
        is_good = target.text in state.output.completion and len(state.output.completion.split()) <= limit
        return Score(
            value=CORRECT if is_good else INCORRECT, explanation=f"{state.input_text}: {limit} words"
        )

    return score


@scorer(metrics=[accuracy()])
def vague():
    async def score(state, target):
        return Score(value="maybe")

    return score


def tagged(parser, completion, answer, **kwargs):
    return float(parser.parse_answer(completion) == answer)


async def per_word(completion, info):
    return info["price"] / len(completion[-1]["content"].split())


def shortest(completions, states):
    lengths = [len(each[-1].content) for each in completions]
    return [float(length == min(lengths)) for length in lengths]


parser = vf.XMLParser(["answer"])
rubric = vf.Rubric([tagged, per_word, parser.get_format_reward_func()], [1.0, 0.5, 0.2], parser)
both = vf.RubricGroup([rubric, vf.Rubric([shortest])])


class Doubled(vf.Rubric):
    def __init__(self, times: float = 2):
        super().__init__([tagged], [times], parser)
