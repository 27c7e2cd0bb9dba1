"""The languages besides Python that run in the sandbox. A further one is a module here and an entry below."""

import re

from rewardline_server.rewards.code.languages.cpp import CPP
from rewardline_server.rewards.code.languages.javascript import JAVASCRIPT
from rewardline_server.rewards.code.languages.language import Language

__all__ = ["LANGUAGES", "Language", "canonical_name", "labels_of"]

LANGUAGES = {"cpp": CPP, "javascript": JAVASCRIPT}

_OTHER_LABELS = {
    "python": ("py", "python3", "py3", "pypy"),
    "cpp": ("c++", "cc", "cxx"),
    "javascript": ("js", "node", "nodejs", "mjs", "cjs"),
    "typescript": ("ts",),
    "go": ("golang",),
    "rust": ("rs",),
    "csharp": ("cs", "c#"),
    "ruby": ("rb",),
    "bash": ("sh", "shell"),
}
_NAMES = {label: name for name, labels in _OTHER_LABELS.items() for label in labels}


def canonical_name(label: str) -> str:
    """`cpp` for `C++17`, and `python` for `py`."""
    label = re.sub(r"[\s\d.]+$", "", label[:50].lower())
    return _NAMES.get(label, label)


def labels_of(*names: str) -> list[str]:
    """What a code fence may call these languages."""
    return [label for name in names for label in (name, *_OTHER_LABELS.get(name, ()))]
