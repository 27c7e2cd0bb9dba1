"""The `ifeval` reward: verifiable instructions, as in IFEval (arXiv 2311.07911)."""

from rewardline import Sample, Score, reward
from rewardline_server.rewards.ifeval.task import read_checks

VERSION = 1


@reward(deterministic=True)
def ifeval(sample: Sample, loose: bool = False, fraction: bool = False) -> Score:
    """1 if the final text follows all of `answer`'s instructions; with `fraction`, the share that it follows."""
    checks = read_checks(sample.answer)
    fraction = fraction or sample.info.get("grading_mode") == "fraction"  # a task of NeMo Gym's
    text = _without_answer_tags(sample.last_turn.final_text)
    texts = [each for each in (_loosened(text) if loose else [text]) if each.strip()]
    followed = [any(map(check, texts)) for _, check in checks]
    broken = [name for (name, _), holds in zip(checks, followed, strict=True) if not holds]
    value = sum(followed) / len(followed) if fraction else float(not broken)
    return Score(
        value, f"not followed: {', '.join(broken)}" if broken else "all followed", {"followed": followed}
    )


def _without_answer_tags(text: str) -> str:
    """Tags around the whole response belong to the template, and would break what it starts or ends with."""
    stripped = text.strip()
    if stripped.startswith("<answer>") and stripped.endswith("</answer>"):
        return stripped.removeprefix("<answer>").removesuffix("</answer>").strip()
    return text


def _loosened(text: str) -> list[str]:
    """Also without the first line, the last line, and emphasis."""
    lines = text.split("\n")
    cuts = [text, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    return list(dict.fromkeys([*cuts, *(cut.replace("*", "") for cut in cuts)]))
