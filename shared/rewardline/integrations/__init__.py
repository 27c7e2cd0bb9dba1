"""The service's rewards in other trainers. Each framework has a module, which is imported only when used."""

from rewardline.completion.chat_template import template_opens_reasoning
from rewardline.integrations._scorer import NoScore, ScoringAborted

__all__ = ["NoScore", "ScoringAborted", "template_opens_reasoning"]
