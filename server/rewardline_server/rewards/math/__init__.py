from rewardline import InvalidTask, Sample, Score, reward
from rewardline_server.rewards.reading import gold_answers


@reward(deterministic=True)
def math(sample: Sample) -> Score:
    """1 if the final answer equals the gold one."""
    from math_verify import parse, verify

    golds = [parse(f"${gold.rpartition('####')[2]}$", parsing_timeout=None) for gold in gold_answers(sample.answer)]
    if not all(golds):
        raise InvalidTask("the answer cannot be read")
    given = parse(sample.final_text, parsing_timeout=None)
    equal = any(verify(gold, given, timeout_seconds=None) for gold in golds)
    return Score(float(equal), "equal" if equal else "different", {"extracted": str(given[-1]) if given else None})
