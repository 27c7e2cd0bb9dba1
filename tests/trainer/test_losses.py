import math

import pytest
import torch

from rewardline import ConfigError
from rewardline_trainer._advantages import grpo
from rewardline_trainer.losses import create_loss, loss


def test_ppo_against_a_worked_case():
    # Ratios of 1.5, 0.5 and 1.1, under each sign of advantage. The last column is padding.
    logprob = torch.tensor([[math.log(1.5), math.log(0.5), math.log(1.1), math.nan]] * 2, requires_grad=True)
    value, metrics = create_loss("ppo")(
        logprob=logprob,
        old_logprob=torch.zeros(2, 4),
        advantages=torch.tensor([[1.0] * 4, [-2.0] * 4]),
        action_mask=torch.tensor([[1, 1, 1, 0]] * 2),
    )
    value.backward()
    assert value.item() == pytest.approx((-(1.2 + 0.5 + 1.1) + 2 * (1.5 + 0.8 + 1.1)) / 6)
    torch.testing.assert_close(logprob.grad, torch.tensor([[0, -0.5, -1.1, 0], [3, 0, 2.2, 0]]) / 6)
    assert metrics == {"clip_fraction": pytest.approx(2 / 6)}


def test_a_registered_loss_gets_only_its_inputs():
    @loss
    def scaled_loss(logprob, scale=1.0):
        return -scale * logprob

    tensors = {
        "logprob": -torch.tensor([[1.0, 3.0], [5.0, 9.0]]),
        "action_mask": torch.tensor([[1, 1], [1, 0]]),
    }
    assert create_loss("scaled").inputs == ("logprob", "action_mask")
    assert create_loss("scaled", scale=2)(**tensors, advantages=torch.ones(2))[0] == 6
    assert create_loss("scaled", aggregation="sequence_mean")(**tensors)[0] == 3.5


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match="did you mean 'ppo'"):
        create_loss("pp0")
    with pytest.raises(ConfigError, match="did you mean 'clip_high'"):
        create_loss("ppo", clip_hi=0.3)


def test_a_null_score_stays_out_of_the_baseline():
    spread = math.sqrt(0.125) + 1e-6
    assert grpo([1.0, 0.5, None]) == pytest.approx([0.25 / spread, -0.25 / spread, 0])


@pytest.mark.parametrize("scores", [[0.35] * 7, [0.1, None, None], [None, None]])
def test_no_spread_gives_exactly_zero(scores):
    assert grpo(scores) == [0] * len(scores)
