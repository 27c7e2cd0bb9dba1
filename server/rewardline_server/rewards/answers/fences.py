"""Finds code, a query or a document in Markdown's fences."""

import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rewardline import Sample
from rewardline_server.rewards.answers.prefill import prompt_ending
from rewardline_server.rewards.answers.tags import answer_blocks

_OPENING = re.compile(r"(?<!`)(?P<fence>`{3,}+|^[ \t]*~{3,}+(?=\w)) *+(?P<language>[\w+#-]*+)(?P<rest>.*)")
_ATTRIBUTES = re.compile(r"""\s*(?:\{[\d.,\w =-]*\}|:?[\w/-]+\.\w+|(?:\w+=(?:"[^"]*"|\S+)\s*)+)?\s*""")
_LANGUAGES = frozenset(
    "python py python3 cpp c++ c java javascript js typescript ts go rust sql sqlite json yaml yml toml xml csv "
    "bash sh text".split()
)
"""Where code shares the fence's line, only one of these is taken for its language."""


@dataclass(frozen=True)
class CodeBlock:
    code: str
    language: str = ""
    """The fence's label in lower case, or empty."""
    closed: bool = True
    """False if the text ends inside the fence."""
    inline: bool = False
    """Both fences are on one line."""


def find_code(sample: Sample, languages: Collection[str] = ()) -> list[CodeBlock]:
    """The blocks that may be the answer, in order. The last is the answer, unless the reward knows better.

    Without a fence there is one block: the `<answer>` block, or else the whole final text. There is none if
    the completion gives no answer.
    """
    text = sample.last_turn.final_text
    if blocks := fenced_blocks(_opened_by(prompt_ending(sample), text) + text, languages):
        return blocks if blocks[-1].code.strip() else []
    tagged = answer_blocks(text) if "</answer>" in text else []
    code = tagged[-1] if tagged and not _quotes_tags(text) else text
    return [CodeBlock(code)] if code.strip() else []


def fenced_blocks(text: str, languages: Collection[str] = ()) -> list[CodeBlock]:
    """The blocks in one of `languages`, or else those with no label, or else all. The last may be left open."""
    if "```" not in text and "~~~" not in text:
        return []
    blocks = [block for block in _read_blocks(text, languages) if block.code.strip() or not block.closed]
    blocks = [block for block in blocks if not block.inline or block.language] or blocks
    if blocks[1:] and blocks[-1] == CodeBlock("", closed=False):
        blocks.pop()  # a closing fence that is written twice
    if not languages:
        return blocks
    wanted = [block for block in blocks if block.language in languages]
    return wanted or [block for block in blocks if not block.language] or blocks


def _read_blocks(text: str, languages: Collection[str]) -> Iterator[CodeBlock]:
    lines = iter(text.split("\n"))
    for line in lines:
        opening = _OPENING.search(line) if "```" in line or "~~~" in line else None
        if not opening:
            continue
        fence, language, rest = opening["fence"].strip(), opening["language"].lower(), opening["rest"]
        if _ATTRIBUTES.fullmatch(rest[:200]):
            yield _read_to_fence(lines, fence, language, [])
            continue
        if language not in _LANGUAGES and language not in languages:
            language, rest = "", opening["language"] + rest
        if fence in rest:
            yield CodeBlock(rest.partition(fence)[0].strip(), language, inline=True)
        elif line[: opening.start()].strip() in ("", "<answer>"):  # within a sentence it is only mentioned
            yield _read_to_fence(lines, fence, language, [rest.lstrip()])


def _read_to_fence(lines: Iterator[str], fence: str, language: str, code: list[str]) -> CodeBlock:
    closed = False
    for line in lines:
        bare = line.strip().removesuffix("</answer>").rstrip()
        closed = bare.startswith(fence) or bare.endswith(fence)
        if not bare.startswith(fence):
            code.append(line[: line.rindex(fence)] if closed else line)
        if closed:
            break
    return CodeBlock(textwrap.dedent("\n".join(code)), language, closed)


def _opened_by(prompt: str, text: str) -> str:
    """The fence that `text` closes without opening it, with any code that the prompt wrote after it."""
    code, fence, rest = text.partition("```")
    if not fence or not code.strip() or rest.partition("\n")[0].strip():
        return ""
    if prompt.count("```") % 2:
        opened = prompt[prompt.rindex("```") :]
        label, _, start = opened.partition("\n")
        repeats_start = start.strip() and start.strip().rpartition("\n")[2].strip() in code
        return f"{label}\n" if repeats_start or not start else opened
    # Some trainers send no prompt. A fence that opens a block follows a sentence, and has code after it.
    follows_sentence = re.search(r"[:.!：。]\**\s*$", code[-20:])
    return "```\n" if "```" not in rest and not (follows_sentence and rest.strip()) and not prompt else ""


def _quotes_tags(text: str) -> bool:
    """Whether the tags belong to a string in code or in JSON."""
    line = text.partition("<answer>")[0].rpartition("\n")[2]
    return line.count('"') % 2 == 1 or line.endswith("'")
