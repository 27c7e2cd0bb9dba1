"""Where a sentence ends, in text that may hold maths and abbreviations."""

import re

DELIMITED_MATHS = (
    r"\$\$[^$]{1,1000}\$\$|\\\[.{1,1000}?\\\]|\\\(.{1,1000}?\\\)"
    # A dollar sign before a number is money, unless what follows reads as maths up to a closing one.
    r"|(?<!\\)\$(?!\d[\d,.]*[,.;]?[ ][a-zA-Z]{2})(?:[^$\n\\]|\\.){1,500}+\$(?!\d)"
)
_STARTS_A_SENTENCE = (
    "It|Its|The|This|That|These|There|He|She|They|We|I|In|If|As|So|Or|But|No|Not|Let|To|Since|Because"
    "|Option|However|Actually|Wait|Maybe|Note|Check"
)
_NAME = rf"(?!(?:{_STARTS_A_SENTENCE})\b)[A-Z][\w'’-]*"
_SENTENCE_END = re.compile(
    rf"""
      {DELIMITED_MATHS}
    | \b[apAP]\.[mM]\b
    | ^[A-Z]\.\  (?= [-\d$\\] | {_NAME}\.?$ | {_NAME}[.\n] )                # `B. 42` and `J. Doe`
    | (?: (?<=[a-z.]\ )[A-Z] | \b(?:St|Mrs?|Ms|Dr|Mt|Prof|vs?) ) \.\  (?={_NAME})   # `Jo A. Doe` and `St. Louis`
    | (?<=\.[A-Z])\.\  (?={_NAME})                                          # `U.S. Navy`
    | (?P<end> [.!?](?=\s|$|\*\*) | [。！？।\n] | <(?:/[a-z_]+|eoa)> )
    """,
    re.DOTALL | re.VERBOSE,
)


def first_sentence(text: str) -> str:
    """The text up to the end of its first sentence or line, without the final stop."""
    return text[: next((end.start() for end in _SENTENCE_END.finditer(text) if end["end"]), len(text))]
