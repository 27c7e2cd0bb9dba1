"""Reads the arguments of a MiniMax M3 call, which are nested elements named after their keys."""

import re
from dataclasses import dataclass, field

from rewardline.completion.calls import MAX_DEPTH

NAMESPACE = "]<]minimax[>["
"""The token before each tag, so that a value needs no escapes."""

_TAG = re.compile(rf"{re.escape(NAMESPACE)}<(/?)([^<>]++)>")


@dataclass(slots=True)
class Element:
    name: str
    text: str = ""
    children: list["Element"] = field(default_factory=list)


def read_elements(text: str) -> list[Element]:
    """Raises `ValueError`."""
    path, at = [Element("")], 0
    for tag in _TAG.finditer(text):
        element, between, at = path[-1], text[at : tag.start()], tag.end()
        if tag[1] and tag[2] != element.name:
            raise ValueError(f"</{tag[2]:.100}> closes nothing")
        if tag[1] and not element.children:
            element.text = between
        elif between.strip():
            raise ValueError(f"unexpected text: {between.strip():.100}")
        if tag[1]:
            path.pop()
        else:
            element.children.append(Element(tag[2]))
            path.append(element.children[-1])
        if len(path) > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if len(path) > 1:
        raise ValueError(f"<{path[-1].name:.100}> is not closed")
    if rest := text[at:].strip():
        raise ValueError(f"unexpected text: {rest:.100}")
    return path[0].children
