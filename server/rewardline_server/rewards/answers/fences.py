"""Finds code, a query or a document in Markdown's fences."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rewardline import Sample
from rewardline_server.rewards.answers.labels import after_labelled_line
from rewardline_server.rewards.answers.marks import MAX_MARKS, Mark
from rewardline_server.rewards.answers.prefill import prompt_ending
from rewardline_server.rewards.answers.retractions import rejects
from rewardline_server.rewards.answers.tags import find_tags

_OPENING = re.compile(r"(?<!`)(?P<fence>`{3,}+|^[ \t]*~{3,}+(?=\w)) *+(?P<language>[\w+#-]*+)(?P<rest>.*)")
_ATTRIBUTES = re.compile(r"""\s*(?:\{[.,\w =-]+\}|:?[\w/-]+\.\w+|(?:\w+=(?:"[^"]*"|\S+)\s*)+)?\s*""")
_INTRODUCES_A_FAULT = re.compile(
    r"""
    (?:^|[.!]\s|\n)\W*
    (?: (?:an?|the|here\ is\ an?)\ (?:wrong|incorrect|buggy)\ \w+(?:\ is|\ would\ be)?
      | (?:this|the\ following)(?:\ \w+)?\ would\ be\ (?:wrong|incorrect)
      | (?:do\ not|don't)\ (?:write|do|use)(?:\ this)? | a\ common\ mistake(?:\ is)? )
    :\**$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LANGUAGES = frozenset(
    "python py python3 cpp c++ c java javascript js typescript ts go rust sql sqlite json yaml yml toml xml csv "
    "bash sh text".split()
)
"""Where code shares the fence's line, only one of these is taken for its language."""
_LABEL_IS_DATA = frozenset({"yaml", "csv"})
"""In these, `Answer: 5` is a line of the document."""
_REMARK = re.compile(r"(?m)(?<=\n)[A-Z][a-z'’]*,? [a-z].*[.!]$")


@dataclass(frozen=True)
class CodeBlock:
    code: str
    language: str = ""
    """The fence's label in lower case, or empty."""
    closed: bool = True
    """False if the text ends inside the fence."""
    inline: bool = False
    """Both fences are on one line."""
    withdrawn: bool = False
    """The text around it says that it is wrong."""


def find_code(sample: Sample, languages: Collection[str] = (), tags: Sequence[str] = ()) -> list[CodeBlock]:
    """The blocks that may be the answer, in order. The last is the answer, unless the reward knows better.

    The first of `tags` that occurs holds the answer, whatever stands outside it. Without a fence there is one
    block: the `<answer>` block, what follows a label such as `Answer:`, or else the whole final text. There is
    none if no answer is given.
    """
    text = sample.last_turn.final_text
    tagged = next((found for tag in tags if (found := _in_tags(text, tag)) is not None), None)
    text = _opened_by(prompt_ending(sample), text) + text if tagged is None else tagged
    if blocks := fenced_blocks(text, languages):
        return [block for block in blocks if not block.withdrawn] if blocks[-1].code.strip() else []
    code = _in_tags(text, "answer")
    if code is None:
        code = _after_label(text) if _LABEL_IS_DATA.isdisjoint(languages) else text
    return [CodeBlock(code)] if code.strip() else []


def _after_label(text: str) -> str:
    """What follows a labelled line, up to any closing remark. Without a label, the whole text."""
    rest = after_labelled_line(text)
    if rest is None:
        return text
    end = remark.start() if (remark := _REMARK.search(rest)) else len(rest)
    code = rest[:end].rstrip().removesuffix(".")
    if code.startswith("`"):
        code = code[1:].removesuffix("`")
    return "" if rejects(rest[end:]) else code


def _in_tags(text: str, name: str) -> str | None:
    """What the tags hold: empty if their blocks disagree, and `None` if there are none."""
    marks = [mark for mark in find_tags(text, name)[-MAX_MARKS:] if not _is_quoted(text, mark)]
    if not marks:
        return None
    ends = [*(mark.start for mark in marks[1:]), len(text)]
    contents = {mark.text for mark, end in zip(marks, ends, strict=True) if not rejects(text[mark.end : end])}
    return contents.pop() if len(contents) == 1 else ""


def fenced_blocks(text: str, languages: Collection[str] = ()) -> list[CodeBlock]:
    """The blocks in one of `languages`, or else those with no label, or else all. The last may be left open."""
    if "```" not in text and "~~~" not in text:
        return []
    blocks = [block for block in _read_blocks(text, languages) if block.code.strip() or not block.closed]
    blocks = [block for block in blocks if not block.inline or block.language] or blocks
    if blocks[1:] and not (blocks[-1].code.strip() or blocks[-1].language):
        blocks.pop()  # a closing fence that is written twice
    if not languages:
        return blocks
    wanted = [block for block in blocks if block.language in languages]
    return wanted or [block for block in blocks if not block.language] or blocks


def _read_blocks(text: str, languages: Collection[str]) -> list[CodeBlock]:
    blocks: list[CodeBlock] = []
    prose: list[list[str]] = [[]]  # the lines before each block, and after the last
    lines = iter(text.split("\n"))
    for line in lines:
        opening = _OPENING.search(line) if "```" in line or "~~~" in line else None
        if opening and (block := _read_block(opening, lines, languages)):
            blocks.append(block)
            prose.append([])
        else:
            prose[-1].append(line)
    passages = ["\n".join(each).strip() for each in prose]
    return [
        replace(block, withdrawn=_is_called_wrong(before, after))
        for block, (before, after) in zip(blocks, pairwise(passages), strict=True)
    ]


def _is_called_wrong(before: str, after: str) -> bool:
    about_this_block = _INTRODUCES_A_FAULT.sub("", after[:300])
    return bool(_INTRODUCES_A_FAULT.search(before[-100:])) or rejects(about_this_block)


def _read_block(opening: re.Match[str], lines: Iterator[str], languages: Collection[str]) -> CodeBlock | None:
    fence, language, rest = opening["fence"].strip(), opening["language"].lower(), opening["rest"]
    if _ATTRIBUTES.fullmatch(rest[:200]):
        return _read_to_fence(lines, fence, language, [])
    if language not in _LANGUAGES and language not in languages:
        language, rest = "", opening["language"] + rest
    if fence in rest:
        return CodeBlock(rest.partition(fence)[0].strip(), language, inline=True)
    if opening.string[: opening.start()].strip() in ("", "<answer>"):
        return _read_to_fence(lines, fence, language, [rest.lstrip()])
    return None  # within a sentence, it is only mentioned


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


def _is_quoted(text: str, tag: Mark) -> bool:
    """Whether the tag belongs to the code, or to a value in JSON or XML."""
    is_opened_by_prompt = tag.start == 0 and not text.startswith("<")
    before = text.partition("</")[0] if is_opened_by_prompt else text[max(0, tag.start - 2000) : tag.start]
    line = before.rpartition("\n")[2]
    is_in_a_document = before.startswith("<") and text[tag.end :].rstrip().endswith(">") and tag.start > 0
    is_in_a_string = line.count('"') % 2 == 1 or (line.endswith("'") and line.count("'") % 2 == 1)
    return is_in_a_string or before.count("```") % 2 == 1 or is_in_a_document
