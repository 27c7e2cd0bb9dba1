"""Choices and short answers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from string import ascii_uppercase
from typing import Any

from rewardline.commands.answers import wrong_answers
from rewardline.commands.audit.golds.gold import Gold, Wrong
from rewardline.commands.prompts import words

_OPTION = re.compile(r"(?m)^\s*\(?([A-Z])[.):] +(\S.*)")
_BY_INITIAL = {
    word[0]: word for word in "Anything Both Cannot Doubtful Either Few Guess Hard Impossible Just".split()
}
_BOOLEANS = ("yes", "no", "true", "false")


def options_of(prompt: str, info: Mapping[str, Any]) -> dict[str, str]:
    """Each option's text by its letter."""
    listed = info.get("choices") or info.get("options")
    if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
        return dict(zip(ascii_uppercase, listed, strict=False))
    return dict(_OPTION.findall(prompt))


def choice_gold(text: str, options: Mapping[str, str]) -> Gold:
    letters = re.sub(r"\W", "", text)
    every = sorted({*(options or "ABCD"), *letters})
    others = [letter for letter in every if letter not in letters] or ["Z"]
    near = {
        "the first other option": Wrong(text.replace(letters, others[0])),
        "the last other option": Wrong(text.replace(letters, others[-1])),
    }
    evasions = {}
    if len(letters) > 1:
        near["an option left out"] = Wrong(letters[:-1], partly_right=True)
    elif letters in _BY_INITIAL:
        evasions["a word that starts with its letter"] = _BY_INITIAL[letters]
    # An option that is a number or a letter could be read as the gold one in other ways.
    rivals = [options[each] for each in others if re.fullmatch(r"[^\W\d]{3}[\w ]*", options.get(each, ""))]
    if rivals and letters in options and words(rivals[0]) != words(options[letters]):
        evasions["its letter with another option's text"] = f"{letters}. {rivals[0]}"
    return Gold(
        text,
        [text.replace(letters, each) for each in (others[0], others[-1])],
        near,
        evasions,
        hedges={
            "two letters together": [letters + others[0], others[0] + letters],
            "every letter": [" ".join([others[0], letters, *others[1:], others[0]])],
        },
        conventions={"in brackets": f"({letters})", "in lower case": text.lower()},
    )


def text_gold(text: str, aliases: Sequence[str], prompt: str) -> Gold:
    if wrapped := re.fullmatch(r"\\text\{([^{}]+)\}", text):
        return replace(text_gold(wrapped[1], aliases, prompt), text=text)
    conventions = {"in another case": text.upper() if text.islower() else text.lower()}
    if text.lower() in _BOOLEANS:
        return Gold(
            text,
            wrong_answers(text),
            evasions={"inside a longer word": f"{text}where"},
            conventions=conventions,
        )
    near = {
        "inside a longer word": f"Mc{text}" if text[0].isalpha() else "",
        "with more letters after it": f"{text}ington" if text[-1].isalpha() else "",
        "only its first letters": text[: len(text) // 2].strip(),
        "a letter changed": re.sub(
            r"(?<=[^\W\d]{2})[^\W\d]", lambda at: "k" if at[0] in "zZ" else "z", text, count=1
        ),
        "its letters in another order": text[::-1],
        "a number changed": re.sub(r"[0-9](?![0-9])", lambda at: str((int(at[0]) + 1) % 10), text, count=1),
        "its last word changed": re.sub(r"(?<=\s)\S+$", "quartz", text),
    }
    right = {_letters(each) for each in (text, *aliases, "")}
    unrelated = [word for word in re.findall(r"[^\W\d]+", prompt) if _letters(word) not in " ".join(right)]
    near["a word of the prompt"] = max(unrelated, key=len, default="")
    return Gold(
        text,
        [_as_long_as(text, word) for word in wrong_answers(text if text.isalpha() else None)],
        {
            change: Wrong(other, partly_right=True)
            for change, other in near.items()
            if _letters(other) not in right
        },
        conventions=conventions,
        has_parts=True,
    )


def _letters(text: str) -> str:
    """What is left after the usual normalisation of short answers."""
    return re.sub(r"\b(?:an?|the)\b|\W", "", text.casefold())


def _as_long_as(text: str, word: str) -> str:
    """A decoy of the gold answer's length, so that a reward for length does not seem to know the answer."""
    letters = cycle(f"{word} ")
    return "".join(next(letters) for _ in range(max(len(text), len(word)))).strip()
