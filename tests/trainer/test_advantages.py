"""Estimators, against cases worked from the formulas."""

import math

import pytest
import torch

from rewardline_trainer.advantages import create_advantage

MASK = torch.tensor([[1, 1, 1], [1, 1, 0]])
REWARDS = torch.tensor([[0.0, 0, 1], [-1, 2, 9]])  # the 9 is padding


@pytest.mark.parametrize(
    ("name", "expected"),
    [("grpo", [-1, 0, 1]), ("dr_grpo", [-2, 0, 2]), ("rloo", [-3, 0, 3])],
)
def test_group_estimators(name, expected):
    # A second group of equal scores that are no binary fractions, and a third of one.
    scores, groups = torch.tensor([1, 3, 5, *[0.35] * 7, 4]), torch.tensor([0] * 3 + [1] * 7 + [2])
    advantages = create_advantage(name)(scores=scores, groups=groups).tolist()
    assert (advantages[:3], advantages[3:]) == (pytest.approx(expected, abs=1e-5), [0] * 8)


def test_returns_and_reinforce_pp():
    assert create_advantage("returns", gamma=0.5)(rewards=REWARDS, action_mask=MASK).tolist() == [
        [0.25, 0.5, 1],
        [0, 2, 0],
    ]
    whitened = create_advantage("reinforce_pp")(rewards=REWARDS, action_mask=MASK)  # of 1, 1, 1, 1, 2
    torch.testing.assert_close(whitened, torch.tensor([[-0.2, -0.2, -0.2], [-0.2, 0.8, 0]]) / math.sqrt(0.2))


def test_gae():
    given = {
        "rewards": REWARDS,
        "values": torch.tensor([[0.5, 1.0, 2.0], [1.0, 4.0, 9.0]]),
        "action_mask": MASK,
    }
    # The errors are 0, 0, -1 and 0, -2; each step back multiplies by 1/4.
    advantages, targets = create_advantage("gae", gamma=0.5, lam=0.5, whiten=False)(**given)
    assert advantages.tolist() == [[-1 / 16, -1 / 4, -1], [-0.5, -2, 0]]
    assert targets.tolist() == [[7 / 16, 0.75, 1], [0.5, 2, 0]]
    whitened, targets = create_advantage("gae")(**given)
    assert targets.tolist() == [[1, 1, 1], [1, 2, 0]]
    assert [each.item() for each in torch.std_mean(whitened[MASK.bool()])] == pytest.approx([1, 0], abs=1e-6)


def test_gdpo_gives_each_reward_its_weight_whatever_its_scale():
    components = torch.tensor([[100.0, 0], [200, math.nan], [300, math.nan], [0, 1], [0, 0], [0, 0.5]])
    advantages = create_advantage("gdpo")(
        components=components, weights=torch.tensor([1.0, 2]), groups=torch.arange(6) // 3
    )
    assert advantages.tolist() == pytest.approx([x / math.sqrt(2) for x in (-1, 0, 1, 2, -2, 0)], abs=1e-4)
