"""The lettered options of a multiple-choice prompt."""

import re
from functools import lru_cache

_MARKER = re.compile(
    r"""
    (?: \\(?:text|math)\w* \s?\{\s? )?          # it may be in \textbf{}
    (?: [(（] ([A-Za-z]) [)）]                      # (B)
      | (?<![a-zA-Z\d(]) ([A-Z]) (?:[).:](?=\s)|[．、：]|\.(?=[\u3400-\u9fff])) )     # B) or B. or B:
    (?: \\?\s?\} )?
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def read_options(prompt: str) -> dict[str, str]:
    """Each capital letter's text. Small letters count where no capitals do, and never as in `f(a)`."""
    markers = list(_MARKER.finditer(prompt))
    capitals = [marker for marker in markers if (marker[1] or marker[2]).isupper()]
    small = [
        marker
        for marker in markers
        if (marker[1] or "").islower() and not prompt[marker.start() - 1 : marker.start()].isalnum()
    ]
    options = _last_run(capitals) or _last_run(small)
    ends = [*(marker.start() for marker in options[1:]), len(prompt)]
    return {
        _letter(marker): _first_line(prompt[marker.end() : end])
        for marker, end in zip(options, ends, strict=False)
    }


def _last_run(markers: list[re.Match[str]]) -> list[re.Match[str]]:
    """The last of them that count A, B, C and so on."""
    run: list[re.Match[str]] = []
    options: list[re.Match[str]] = []
    for marker in markers:
        if _letter(marker) == "A":
            run = [marker]
        elif run and ord(_letter(marker)) - ord("A") == len(run):
            options = run = [*run, marker]
    return options


def _letter(marker: re.Match[str]) -> str:
    return (marker[1] or marker[2]).upper()


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].replace(r"\qquad", "").strip(" ,;$")
