"""Finds the stretches of maths in prose, with or without delimiters."""

import re
from dataclasses import dataclass

from rewardline_server.rewards.answers.sentences import DELIMITED_MATHS
from rewardline_server.rewards.math.notation.tokens import FUNCTIONS
from rewardline_server.rewards.math.notation.units import UNITS

NUMBER = (
    r"(?:\d++(?:(?:,|\{,\}|,\\![ ]?)\d{3}(?!\d))*+(?:\.\d++)?"  # 1,234.5
    r"|(?<![\w.])\.\d++)"  # or .5
    r"(?:[eE][-+]?\d++\b)?"
)
_PIECE = re.compile(
    rf"""
      (?P<delimited> {DELIMITED_MATHS} )
    | (?P<number> {NUMBER} )
    | (?P<command> \\(?:text\w*|mbox|mathrm)\ ?\{{[^{{}}]{{0,100}}\}} | \\[a-zA-Z]++ | \\[%{{}}$,;\ ] | [π∞√∛½¼¾⅐-⅞] )
    | (?P<word> [a-zA-Z]++ (?:['’][a-z]++)? )
    | (?P<sign> (?<=\d):(?=\d) | !=
              | \*\*(?=\d)(?<=[\w)]\*\*) | (?<!\*)\*(?!\*)      # a power or a product, but not Markdown's bold
              | [-−+/×÷·^_=≈<>≤≥≠±%°|∪∈⁰¹²³⁴-⁹⁻$€£¥α-ω]
              | (?<=[\d)])!(?=\ ?[-+*/=)]) )                    # a factorial, but not an exclamation
    | (?P<open> [(\[{{] ) | (?P<close> [)\]}}] ) | (?P<comma> , ) | (?P<other> \S )
    """,
    re.DOTALL | re.VERBOSE,
)
_SIGN_OUTSIDE = re.compile(r"(?<![^\s:(*])[-−]")  # as in -$5$, but not in $2$-$5$
_PREFIXES = "-−+±$€£¥|"
_DANGLING = ("-", "/", "*", "_", ",", "$", "<", ">", "\\ ")

Piece = re.Match[str]


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    text: str


def find_spans(text: str) -> list[Span]:
    """Delimited maths, and runs of numbers, signs, commands and single letters."""
    spans: list[Span] = []
    run: list[Piece] = []
    depth = 0
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup
        belongs = _is_maths(piece, text) or (depth > 0 and kind in ("comma", "close"))
        if run and (not belongs or (not depth and "\n" in text[run[-1].end() : piece.start()])):
            spans += _spans_of(run, text)
            run = []
        if not belongs:
            depth = 0
            if kind == "delimited":
                sign = _SIGN_OUTSIDE.match(text, max(0, piece.start() - 1))
                start = sign.start() if sign else piece.start()
                spans.append(Span(start, piece.end(), text[start : piece.end()]))
            continue
        run.append(piece)
        if kind == "open" or piece[0] == r"\{":
            depth += 1
        elif depth and (kind == "close" or piece[0] == r"\}"):
            depth -= 1
    return spans + _spans_of(run, text)


def _is_maths(piece: Piece, text: str) -> bool:
    if piece.lastgroup == "word":
        return _is_variable(piece, text)
    return piece.lastgroup in ("number", "command", "sign", "open")


def _is_variable(piece: Piece, text: str) -> bool:
    word = piece[0]
    if len(word) > 3 and word not in FUNCTIONS:
        return False
    before, after = text[max(0, piece.start() - 2) : piece.start()], text[piece.end() : piece.end() + 12]
    if word in ("pi", "sqrt", "ln", "sin", "cos", "tan") or (
        word in FUNCTIONS and after.startswith(("(", "_"))
    ):
        return True
    if word in ("a", "A", "I"):  # English, where a word or a number follows
        return not re.match(r" (?!because|since|or\b|and\b)[a-zA-Z]{2}| \d|\.m", after)
    if len(word) == 1:
        is_unit = word in "mgsLh" and re.search(r"\d ?$", before) and not re.match(r" ?[-+*=]", after)
        return not (is_unit or after.startswith(".m"))
    touches_maths = before[-1:].isdigit() or before.endswith(("^", "{", ")")) or re.match(r"[\^}]| ?=", after)
    is_suffix = word.lower() in UNITS or word in ("st", "nd", "rd", "th")
    return len(word) <= 3 and bool(touches_maths) and not is_suffix


def _spans_of(run: list[Piece], text: str) -> list[Span]:
    """A run, cut at each bracket that it leaves open: "12 (3 boxes" is two things, not a product."""
    unclosed = []
    for at, piece in enumerate(run):
        if piece.lastgroup == "open" and piece[0] != "{":
            unclosed.append(at)
        elif piece.lastgroup == "close" and piece[0] != "}" and unclosed:
            unclosed.pop()
    cuts = zip([-1, *unclosed], [*unclosed, len(run)], strict=True)
    return [span for start, end in cuts if (span := _trimmed(run[start + 1 : end], text))]


def _trimmed(pieces: list[Piece], text: str) -> Span | None:
    """Without the signs that dangle from its ends."""
    first, last = 0, len(pieces) - 1
    while (
        first <= last and pieces[first].lastgroup in ("sign", "comma") and not _is_prefix(pieces[first], text)
    ):
        first += 1
    while first <= last and pieces[last][0] in _DANGLING:
        last -= 1
    if not any(piece.lastgroup in ("number", "command", "word") for piece in pieces[first : last + 1]):
        return None
    start, end = pieces[first].start(), pieces[last].end()
    return Span(start, end, text[start:end])


def _is_prefix(piece: Piece, text: str) -> bool:
    if piece[0] in "-−":
        is_bullet_or_arrow = re.match(r"[\s>]", text[piece.end() : piece.end() + 1])
        is_hyphen = text[max(0, piece.start() - 1) : piece.start()].isalpha()
        return not (is_bullet_or_arrow or is_hyphen)
    return piece[0] in _PREFIXES or piece[0].isalpha()
