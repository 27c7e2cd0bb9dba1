"""LaTeX, Unicode and plain-text maths as one stream of tokens.

A token is a number, a single letter (perhaps with an accent), a `\\command`, a symbol, or a word behind `WORD`.
"""

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence

from rewardline_server.rewards.math.notation.normalise import WORD as WORD
from rewardline_server.rewards.math.notation.normalise import normalise
from rewardline_server.rewards.math.notation.units import UNITS

Tokens = tuple[str, ...]
OR, AND = WORD + "or", WORD + "and"
OPENERS, CLOSERS = ("(", "[", "{", r"\{", r"\langle", r"\begin"), (")", "]", "}", r"\}", r"\rangle", r"\end")

FUNCTIONS = frozenset(
    "arcsin arccos arctan arccot sinh cosh tanh sin cos tan cot sec csc ln log lg exp sqrt cbrt abs floor ceil "
    "gcd lcm max min".split()
)
GREEK = frozenset(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon phi chi psi "
    "omega ell Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split()
)
_SHORT_WORDS = frozenset("or of in is to no on if it so be th st nd rd for".split())
_ACCENTS = {
    **{accent: accent for accent in ("dot", "ddot", "hat", "tilde", "bar", "mathcal")},
    **{"widehat": "hat", "widetilde": "tilde", "overline": "bar", "mathscr": "mathcal"},
}
_ACCENTED = tuple(f"\\{accent}{{" for accent in _ACCENTS.values())

_SYNONYMS = {
    alias: token
    for token, aliases in {
        "*": r"\cdot \times \ast × · ⋅ ∙ ∗",
        "/": r"\div ÷ ⁄ ∕",
        "-": "− – — ‐",
        "^": "**",
        "<": r"\lt",
        ">": r"\gt",
        "≤": r"\le \leq \leqslant \leqq <= ⩽ ≦",
        "≥": r"\ge \geq \geqslant \geqq >= ⩾ ≧",
        "≠": r"\ne \neq",
        "=": r"== \equiv",
        "≈": r"\approx \simeq \approxeq ≃",
        "±": r"\pm +/-",
        "∓": r"\mp",
        "∈": r"\in",
        "∪": r"\cup",
        "∩": r"\cap",
        "∖": r"\setminus \backslash",
        "∅": r"\emptyset \varnothing",
        "∞": r"\infty inf infinity oo",
        "∀": r"\forall",
        "∃": r"\exists",
        "%": r"\% percent percentage pct",
        "°": r"\degree \circ",
        "|": r"\mid \vert \lvert \rvert",
        ",": "、",
        r"\{": r"\lbrace",
        r"\}": r"\rbrace",
        r"\pi": "π pi",
        r"\sqrt": "√",
        r"\cbrt": "∛",
        r"\frac": r"\dfrac \tfrac \cfrac",
        r"\binom": r"\dbinom \tbinom",
        r"\phi": r"\varphi",
        r"\epsilon": r"\varepsilon",
        r"\theta": r"\vartheta",
        r"\rho": r"\varrho",
        r"\hbar": r"\hslash ħ hbar",
        r"\nabla": "∇",
        r"\partial": "∂",
        r"\to": "→",
        r"\ll": "≪",
        r"\gg": "≫",
        r"\ldots": r"\dots \cdots ...",
        r"\langle": "⟨",
        r"\rangle": "⟩",
        r"\lfloor": "⌊",
        r"\rfloor": "⌋",
        r"\lceil": "⌈",
        r"\rceil": "⌉",
        OR: r"\lor \vee 或",
        AND: r"\land \wedge 和",
    }.items()
    for alias in aliases.split()
}

_TOKEN = re.compile(
    rf"""
      \\(?:begin|end)\ ?\{{[a-zA-Z*]+\}}
    | \\mathbb\ ?\{{?[A-Z]\}}?
    | \\(?P<accent>{"|".join(_ACCENTS)}) (?![a-zA-Z]) \ * (?P<brace>\{{\ *)?
        {WORD}? (?P<letter>[a-zA-Z]|\\[a-zA-Z]+|[α-ω]) (?(brace)\ *\}})
    | \\[a-zA-Z]+ | \\.
    | (?:\d+\.\d+|\.\d+|\d+) (?:[eE][-+]?\d{{1,4}}(?![\d.a-zA-Z]))?
    | {WORD}[^\W\d_]+ | [a-zA-Z]+
    | <= | >= | == | \*\* | \+/- | \.\.\. | \S
    """,
    re.ASCII | re.VERBOSE,
)
_LONGEST_PRODUCT = 6


def tokenize(text: str) -> Tokens:
    return tuple(token for match in _TOKEN.finditer(normalise(text)) for token in _expand(match))


def tokenize_as_formula(text: str) -> Tokens:
    """Takes for variables what could be a word or a unit: the `Avt` of `e^{-Avt}`, the `m` of `2 m`."""
    tokens: list[str] = []
    for match in _TOKEN.finditer(normalise(text)):
        for token in _expand(match):
            letters = token.removeprefix(WORD)
            is_run = not is_word(match[0]) and len(letters) <= _LONGEST_PRODUCT and token not in (OR, AND)
            tokens += letters if is_word(token) and (is_run or len(letters) == 1) else [token]
    return tuple(tokens)


def is_number(token: str) -> bool:
    return token[-1] in "0123456789" and token[0] != "\\"


def is_word(token: str) -> bool:
    return token[0] == WORD


def is_letter(token: str) -> bool:
    if token[0] == "\\":
        return token[1:] in GREEK or token.startswith(_ACCENTED)
    return len(token) == 1 and token.isalpha()


def words_of(tokens: Tokens) -> str:
    return " ".join(token.removeprefix(WORD) for token in tokens)


def depths(tokens: Sequence[str]) -> Iterator[int]:
    """How many brackets enclose each token. A bracket is not inside itself."""
    depth = 0
    for token in tokens:
        kind = token.partition("{")[0] if token.startswith((r"\begin", r"\end")) else token
        depth -= kind in CLOSERS
        yield depth
        depth += kind in OPENERS


def at_top_level(tokens: Sequence[str]) -> Iterator[tuple[int, str]]:
    return ((at, tokens[at]) for at, depth in enumerate(depths(tokens)) if depth == 0)


def split(tokens: Tokens, separators: Container[str]) -> tuple[list[Tokens], list[str]]:
    """The parts between top-level separators, and those separators."""
    if not any(map(separators.__contains__, tokens)):
        return [tokens], []
    cuts = [at for at, token in at_top_level(tokens) if token in separators]
    bounds = zip([-1, *cuts], [*cuts, len(tokens)], strict=True)
    return [tokens[start + 1 : end] for start, end in bounds], [tokens[at] for at in cuts]


def is_enclosed(tokens: Tokens) -> bool:
    return (
        len(tokens) > 1
        and [at for at, _ in at_top_level(tokens)] == [0, len(tokens) - 1]
        and (tokens[0] in OPENERS or tokens[0].startswith(r"\begin"))
    )


def _expand(match: re.Match[str]) -> Sequence[str]:
    """The tokens that one match stands for. A run of letters may be several."""
    if match["accent"]:
        return [f"\\{_ACCENTS[match['accent']]}{{{_symbol(match['letter'])}}}"]
    token = match[0]
    name = token.removeprefix(WORD)
    if name in _SYNONYMS or not (name.isascii() and name.isalpha()):
        return [_symbol(name)]
    if is_word(token) and name in ("min", "sec") and _is_unit(match):
        return [token]
    if name in FUNCTIONS or (name in GREEK and len(name) > 2):
        return [f"\\{name}"]
    if len(name) == 1:  # `5 m` and `5\text{N}` have units, while `\text{B}` and `\mathrm{e}` are letters
        if is_word(token):
            return [token if name in UNITS or (name in "ACFGHJKNTVW" and _follows_number(match)) else name]
        return [WORD + name if name in "mgsL" and _follows_number(match) else name]
    if is_word(token):
        return [token]
    if name[:-1] in FUNCTIONS and name[-1] in "xyzabn" and name != "cosy":
        return [f"\\{name[:-1]}", name[-1]]
    if name.lower() in ("and", "or") or name.lower() in UNITS or _looks_like_a_word(name):
        return [WORD + name]
    return list(name)


def _symbol(token: str) -> str:
    """The standard spelling of a sign, a command or a Greek letter."""
    if token in _SYNONYMS:
        return _SYNONYMS[token]
    name = unicodedata.name(token[0], "").replace("LAMDA", "LAMBDA")
    case, _, letter = name.partition(" LETTER ")
    greek = {"GREEK SMALL": letter.lower(), "GREEK CAPITAL": letter.title()}.get(case)
    return f"\\{greek}" if greek in GREEK else token.replace(" ", "")


def _follows_number(match: re.Match[str]) -> bool:
    return bool(re.search(r"[\d}] +$", match.string[max(0, match.start() - 8) : match.start()]))


def _is_unit(match: re.Match[str]) -> bool:
    """Whether `min` or `sec` is a time: it follows something, and no argument follows it."""
    before, after = match.string[: match.start()].strip(), match.string[match.end() :]
    return bool(before and before[-1] not in "_{" and re.match(r" *(?:$|[/,).]|\^ *\{? *[-2])", after))


def _looks_like_a_word(letters: str) -> bool:
    """`apples` does, while `xy`, `abc`, `mgh` and `ABC` are products or names."""
    if letters.lower() in _SHORT_WORDS:
        return True
    if len(letters) < 3 or letters[1:] != letters[1:].lower():
        return False
    has_vowel = any(vowel in letters.lower() for vowel in "aeiouy")
    is_alphabetical = list(letters) == sorted(letters)
    return has_vowel and not is_alphabetical and not set(letters) <= set("abcxyz")
