"""What `code` needs to know of a language that a toolchain runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rewardline_server.rewards.code.suites import Suite
from rewardline_server.sandbox.toolchains import Toolchain

BROKEN_TESTS = "Error: the tests cannot be run"
"""A harness's message begins with this if no program could pass."""


class Harness(NamedTuple):
    """A program joined to its tests.

    It is run once for each test, and reads a line with a secret token and then that test's input. It erases them
    before the program starts, and prints the token once the test has run to its end. So an early exit fails.
    """

    source: str
    inputs: list[str]


@dataclass(frozen=True)
class Language:
    command: str
    """The host's program whose version goes into the fingerprint."""
    find_toolchain: Callable[[], Toolchain]
    file_name: Callable[[str], str]
    """The name under which a source is saved."""
    script: re.Pattern[str]
    """Found in a whole script, and not in an excerpt or a demonstration."""
    definition: re.Pattern[str]
    """Matches a top-level definition, with its name as the one group."""
    add_tests: Callable[[str, Suite], Harness]
    prints_one: str
    """A right program, which shows whether the toolchain works in the sandbox."""
