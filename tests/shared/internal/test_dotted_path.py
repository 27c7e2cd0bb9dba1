import pytest

from rewardline.internal.dotted_path import look_up

ROW = {"a.b": 1, "a": {"b": 2, "c": None}, "Reward Model": '{"golds": ["x", "y"]}', "A": 3}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", 1),
        ("a.c", None),
        ("A", 3),
        ("reward_model.golds.1", "y"),
        ("reward_model.golds.2", "missing"),
        ("A.b", 1),
        ("A.d", "missing"),
    ],
)
def test_look_up(path, expected):
    assert look_up(ROW, path, "missing") == expected
