"""Recognises tests that can leave nothing behind in their process, which may then serve the next sample.

Such tests only call the program and compute with plain values. Forking is most of what they would cost.
"""

import builtins
import dis
import math
import sys
from types import CodeType

_MODULES = {"math", "typing"}
_BUILTINS = set(
    "abs all any bool chr dict enumerate filter float frozenset int isinstance len list map max min ord pow print "
    "range repr reversed round set sorted str sum tuple zip AssertionError Exception TypeError ValueError".split()
)
_REFUSED_NAMES = (vars(builtins).keys() | sys.stdlib_module_names | {"np", "numpy"}) - _BUILTINS - _MODULES
_ATTRIBUTES = {
    name for owner in (math, str, list, dict, set) for name in dir(owner) if not name.startswith("_")
}
_ATTRIBUTES |= _MODULES | {"Any", "Dict", "List", "Optional", "Set", "Tuple"}
_REACHING = {
    code for name, code in dis.opmap.items() if any(word in name for word in ("ATTR", "METHOD", "IMPORT"))
}


def is_stateless(code: CodeType) -> bool:
    if any(name in _REFUSED_NAMES or name.startswith("__") for name in code.co_names):
        return False
    if not _REACHING.isdisjoint(code.co_code[::2]):  # disassembling is slow, and seldom needed
        for step in dis.get_instructions(code):
            is_write = step.opname.startswith(("STORE", "DELETE"))
            if step.opcode in _REACHING and (is_write or step.argval not in _ATTRIBUTES):
                return False
    return all(is_stateless(each) for each in code.co_consts if isinstance(each, CodeType))
