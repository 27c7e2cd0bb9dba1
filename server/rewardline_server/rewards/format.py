from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from rewardline import Sample, Score, reward

Tag = Annotated[str, Field(pattern=r"^[\w-]+$")]


@reward(deterministic=True)
@dataclass
class Format:
    """1 if the turn holds exactly one well-formed block of each tag, in order."""

    tags: Annotated[tuple[Tag, ...], Field(min_length=1)] = ("think", "answer")
    prompt_opens_think: Annotated[
        bool, Field(description="The chat template writes <think>. Detected when the prompt ends with it.")
    ] = False
    allow_empty: bool = False
    allow_outside: Annotated[bool, Field(description="Allow text outside the blocks.")] = True

    def __call__(self, sample: Sample) -> Score:
        text = sample.text
        opened = self.prompt_opens_think or sample._prompt_opens_reasoning
        if opened and "think" in self.tags and not text.lstrip().startswith("<think>"):
            text = f"<think>{text}"
        fault = self._find_fault(text)
        return Score(0.0, fault) if fault else Score(1.0, "well formed")

    def _find_fault(self, text: str) -> str | None:
        position, outside = 0, ""
        for tag in self.tags:
            opener, closer = f"<{tag}>", f"</{tag}>"
            start, end = text.find(opener), text.find(closer)
            if start < 0:
                return f"no {opener} block"
            if text.count(opener) > 1 or text.count(closer) > 1:
                return f"more than one {opener} block"
            if end < start:
                return f"the {opener} block is not closed"
            if start < position:
                return f"the {opener} block is out of order, or inside another"
            if not (self.allow_empty or text[start + len(opener) : end].strip()):
                return f"the {opener} block is empty"
            position, outside = end + len(closer), outside + text[position:start]
        if not self.allow_outside and (outside + text[position:]).strip():
            return "text outside the blocks"
        return None
