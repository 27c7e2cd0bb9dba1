"""Finds `<answer>` blocks."""


def answer_blocks(text: str) -> list[str]:
    """The contents of each closed block."""
    blocks = [block.partition("</answer>") for block in text.split("<answer>")[1:]]
    return [content.strip() for content, closed, _ in blocks if closed and content.strip()]
