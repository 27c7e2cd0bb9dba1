"""Finds `<answer>` blocks."""

import re

from rewardline_server.rewards.answers.marks import Mark, is_only_mentioned


def find_tags(text: str, name: str = "answer") -> list[Mark]:
    """Every block that is not only mentioned. Only the last may be empty or left open."""
    marks: list[Mark] = []
    if f"{name}>" not in text.lower():
        return marks
    opening: tuple[int, int] | None = (0, 0)  # the prompt may have opened the first
    for tag in re.finditer(rf"(?i)<(/?)(?:final_)?{name}>", text):
        if not tag[1]:
            opening = tag.span()
        elif opening:
            marks.append(Mark("answer_tag", opening[0], tag.end(), text[opening[1] : tag.start()].strip()))
            opening = None
    if opening and opening[1]:
        marks.append(Mark("answer_tag", *opening, ""))
    marks = [mark for mark in marks if not is_only_mentioned(mark, text)]
    return [mark for mark in marks[:-1] if mark.text] + marks[-1:]
