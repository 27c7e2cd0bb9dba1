"""The service's rewards in other trainers. Each framework has a module, which is imported only when used."""

from rewardline.integrations._scorer import NoScore, ScoringAborted

__all__ = ["NoScore", "ScoringAborted"]
