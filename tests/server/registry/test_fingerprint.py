"""The fingerprint changes with whatever can change a score, and with nothing else."""

import sys

import pytest

from rewardline import RewardSpec
from rewardline.reward_function import REWARDS
from rewardline_server.registry import fingerprint
from rewardline_server.registry.plugins import BUILT_IN, RewardPlugin

BUILT_INS = ("math", "format", "code")


def built_in_identity(name, **params):
    BUILT_IN.load()
    return fingerprint.identity(REWARDS[name], BUILT_IN, RewardSpec(type=name, params=params), None)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("rewardline_server.registry.fingerprint.CORE_VERSION", BUILT_INS),
        ("rewardline_server.rewards.math.reward.VERSION", ("math",)),
        ("rewardline_server.rewards.ifeval.reward.VERSION", ()),
    ],
)
def test_a_new_version(monkeypatch, version, expected):
    before = {name: built_in_identity(name) for name in BUILT_INS}
    monkeypatch.setattr(version, 1000)
    assert tuple(name for name in BUILT_INS if built_in_identity(name) != before[name]) == expected


def test_a_new_release_of_a_library(monkeypatch):
    before = {name: built_in_identity(name) for name in BUILT_INS}
    monkeypatch.setitem(fingerprint._LIBRARY_VERSIONS, "sympy", "1000")
    assert [name for name in BUILT_INS if built_in_identity(name) != before[name]] == ["math"]


def test_a_judges_pace_is_left_out():
    assert built_in_identity("judge", model="a") == built_in_identity("judge", model="a", concurrency=2)
    assert built_in_identity("judge", model="a") != built_in_identity("judge", model="b")


PLUGIN = '''
from rewardline import reward
from bonus_table import BONUS

def measure(text):
    """Characters."""
    return len(text)

@reward
def first(sample):
    return measure(sample.text) + BONUS

@reward
def second(sample):
    return 2

@reward
def third(sample):
    return second(sample) + 1
'''


@pytest.fixture
def identities(tmp_path_factory):
    """Loads a plug-in from a new folder, as another service would."""

    def load(plugin, helper="BONUS = 1"):
        folder, path, known = tmp_path_factory.mktemp("plugin"), sys.path.copy(), set(REWARDS)
        (folder / "three_rewards.py").write_text(plugin)
        (folder / "bonus_table.py").write_text(helper)
        source = RewardPlugin.parse("three_rewards.py", folder).load_and_pin()
        names = sorted(REWARDS.keys() - known)
        found = {
            name: fingerprint.identity(REWARDS[name], source, RewardSpec(type=name), None) for name in names
        }
        for name in names:
            del REWARDS[name]
        del sys.modules["three_rewards"], sys.modules["bonus_table"]
        sys.path[:] = path
        return found

    return load


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"""Characters."""', '"""Letters."""  # mostly', []),
        ("return 2", "return (\n        2\n    )", []),
        ("len(text)", "len(text) / 2", ["first"]),
        ("return 2", "return 3", ["second", "third"]),
        ("(sample) + 1", "(sample) + 2", ["third"]),
    ],
)
def test_an_edit_to_a_plugin(identities, old, new, expected):
    before, after = identities(PLUGIN), identities(PLUGIN.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == expected


def test_an_edit_to_a_neighbour(identities):
    assert identities(PLUGIN)["first"] != identities(PLUGIN, helper="BONUS = 2")["first"]


@pytest.mark.parametrize(
    ("use", "old", "new"),
    [
        ("globals()['mea' + 'sure']('a')", "len(text)", "0"),
        ("len(measure.__doc__)", "Characters.", "Letters."),
    ],
)
def test_code_that_is_reached_indirectly_counts(identities, use, old, new):
    plugin = PLUGIN.replace("return 2", f"return {use}")
    assert identities(plugin)["second"] != identities(plugin.replace(old, new))["second"]
