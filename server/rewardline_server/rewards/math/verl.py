"""The scores that verl's GSM8K and DAPO scorers give, quirks included, so that old curves can be repeated."""

import re

from rewardline import Score

# DAPO normalises as Minerva does (arXiv 2206.14858, appendix D), by these steps in this order.
_DELETED = r"""square ways integers dollars mph inches hours km units \ldots sue points feet minutes digits cents
degrees cm gm pounds meters meals edges students childrentickets multiples \text{s} \text{.}""".split()
_DELETED += ["\\text{\ns}", r"\text{}^2", r"\text{}^3", "\\text{\n}"]
_DELETED += r"""\text{} \mathrm{th} ^\circ ^{\circ} \; ,\! {,} " \dots""".split()
_REPLACED = {
    "an ": "",
    "a ": "",
    ".$": "$",
    r"\$": "",
    "\\ ": "",
    " ": "",
    "mbox": "text",
    r",\text{and}": ",",
    r"\text{and}": ",",
    r"\text{m}": r"\text{}",
} | dict.fromkeys(_DELETED, "")
_REWRITTEN = {
    r"[^$\n]*(\$[^$\n]*\$).*": r"\1",
    **{rf"\\{command}\{{(.*?)\}}": r"\1" for command in ("text", "textbf", "overline")},
    r"\\boxed\{(.*)\}": r"\1",
    r"frac([^{])(.)": r"frac{\1}{\2}",
    r"sqrt([^{])": r"sqrt{\1}",
    r"\$": "",
}


def gsm8k(text: str, golds: list[str]) -> Score:
    numbers = re.findall(r"#### (-?[0-9.,]+)", text[-300:])
    return _verdict(numbers[-1].replace(",", "") if numbers else None, golds, wrong=0.0)


def dapo(text: str, golds: list[str]) -> Score:
    if lines := re.findall(r"(?i)answer\s*:\s*(.+)", text[-300:]):
        return _verdict(_minerva(lines[-1]), [_minerva(gold) for gold in golds], wrong=-1.0)
    return _verdict(_last_box(text[-100:]), golds, wrong=-1.0)


def _verdict(given: str | None, golds: list[str], wrong: float) -> Score:
    if given is None:
        return Score(wrong, "no final answer")
    equal = given in golds
    return Score(1.0 if equal else wrong, "equal" if equal else "different", {"extracted": given})


def _minerva(answer: str) -> str:
    answer = answer.rpartition("=")[2]
    for old, new in _REPLACED.items():
        answer = answer.replace(old, new)
    for pattern, replacement in _REWRITTEN.items():
        answer = re.sub(pattern, replacement, answer)
    digits = answer.replace(",", "")
    return digits if digits.isdigit() else answer.strip()


def _last_box(text: str) -> str | None:
    _, box, rest = text.rpartition(r"\boxed{")
    depth = 1
    for at, char in enumerate(rest if box else ""):
        depth += (char == "{") - (char == "}")
        if not depth:
            return rest[:at]
    return None
