import pytest

from rewardline import Component, Result
from rewardline.runs.solved import SolvedRule


def part(score, weight=1, status="ok", **parts):
    return Component(score=score, weight=weight, status=status, components=parts or None)


SKIPPED = part(None, status="skipped")


@pytest.mark.parametrize(
    ("components", "settings", "solved"),
    [
        ({"math": part(0), "format": part(1)}, {}, False),
        ({"math": part(1), "repetition": part(-0.4)}, {}, True),
        ({"math": part(1, 0.5), "length": part(-1)}, {}, True),
        ({"math": part(0), "mine": part(5)}, {}, False),
        ({"math": part(1), "ifeval": part(0.5)}, {}, False),
        ({"math": SKIPPED, "code": part(1), "format": part(0)}, {}, True),
        ({"math": part(1), "exact_match": part(0, weight=-1)}, {}, True),
        ({"math": part(None, status="error"), "format": part(1)}, {}, None),
        ({"mine": part(1), "format": part(0)}, {}, True),
        ({"environment": part(0), "tool_use": part(3)}, {}, False),
        ({"format": part(1)}, {}, True),
        ({"format": part(1), "length": part(0)}, {}, None),
        ({"mine": part(1), "judge": part(1)}, {}, None),
        ({"mine": part(1), "judge": part(0)}, {"reward": "mine"}, True),
        ({"mine": part(1), "judge": part(0)}, {"types": {"judge": "math"}}, False),
        ({"math": part(0), "format": part(1)}, {"reward": "total"}, True),
        ({"math": part(0), "format": part(1)}, {"reward": "code"}, False),
        ({"math": part(1), "format": part(1)}, {"score": 2}, True),
        ({"f1": part(0.8), "format": part(0)}, {"score": 0.8}, True),
        ({"sum": part(1, math=part(0), format=part(1))}, {}, False),
        ({"gate": part(0, format=part(0), math=SKIPPED)}, {}, False),
        ({"gate": part(0.2, math=part(1), length=part(0.2))}, {}, True),
        ({"fallback": part(1, math=part(0), judge=part(1)), "mine": part(0)}, {}, True),
        ({}, {}, None),
    ],
)
def test_what_counts_as_solved(components, settings, solved):
    total = sum((each.score or 0) * each.weight for each in components.values())
    assert SolvedRule(**settings).verdict(Result(score=total, status="ok", components=components)) is solved
