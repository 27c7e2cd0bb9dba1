"""The tests' process serves another sample only if nothing of this one can be left in it."""

import os
import signal

import pytest

from rewardline_server.rewards.code.execution import shared_launcher
from rewardline_server.rewards.code.stateless import is_stateless
from tests.server.programs import ASSERTS, CHECK, TRIPLE, grade


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (CHECK["tests"], True),
        ("from typing import List\nassert math.isclose(f('a b'.split()), abs(-1))", True),
        ("math.pi = 3", False),
        ("def check(): del math.pi", False),
        ("import random", False),
        ("os.remove('a')", False),
        ("setattr(math, 'pi', 3)", False),
        ("__builtins__['eval']('1')", False),
        ("(lambda: (n for n in []).gi_frame)()", False),
        ("class A: pass", False),
    ],
)
def test_only_plain_computation_is_stateless(source, expected):
    assert is_stateless(compile(source, "", "exec")) is expected


def idle_testers():
    return list(shared_launcher(True, ("numpy",), False, None).idle_testers.values())


def test_the_process_is_kept_between_plain_samples_and_keeps_none_of_their_names():
    grade(TRIPLE, ["left = 6\nassert triple(2) == left"])
    (tester,) = idle_testers()
    assert [grade(program, ASSERTS).value for program in ("triple = abs", "triple = 0", TRIPLE)] == [0, 0, 1]
    assert grade(TRIPLE, ["assert triple(2) == left"]).details["tests"][0]["output"].startswith("NameError")
    assert grade(TRIPLE, ["math.pi = 3\nassert triple(1) == math.pi"]).value == 1
    assert grade(TRIPLE, ["assert triple(1) < math.pi"]).value == 1
    assert idle_testers() == [tester]


@pytest.mark.parametrize(
    "program",
    [
        "import decimal\ntriple = decimal.Decimal",
        "triple = lambda n: 'x' * 20_000_000",
        "import os\ntriple = os._exit",
    ],
)
def test_a_process_that_a_program_has_changed_is_not_kept(program):
    grade(TRIPLE, ASSERTS)
    assert grade(program, ASSERTS).value == 0
    assert idle_testers() == []


def test_an_idle_process_that_is_killed_costs_no_score():
    grade(TRIPLE, ASSERTS)
    os.kill(idle_testers()[0].pid, signal.SIGKILL)
    assert grade(TRIPLE, ASSERTS).value == 1
