"""The Rewardline client, its schema, and the API for writing rewards."""

from rewardline.client.clients import AsyncClient, Client
from rewardline.client.schema import Component, Result, RewardInfo, RewardSpec, ScoreResponse
from rewardline.completion.calls import ToolCall
from rewardline.completion.turns import Turn
from rewardline.errors import (
    ConfigError,
    DataError,
    FingerprintMismatch,
    InvalidTask,
    NoRewardWarning,
    RequestError,
    RewardlineError,
    ServiceUnavailable,
)
from rewardline.reward_function import Score, reward
from rewardline.sample import Sample

__all__ = [
    "AsyncClient",
    "Client",
    "Component",
    "ConfigError",
    "DataError",
    "FingerprintMismatch",
    "InvalidTask",
    "NoRewardWarning",
    "RequestError",
    "Result",
    "RewardInfo",
    "RewardSpec",
    "RewardlineError",
    "Sample",
    "Score",
    "ScoreResponse",
    "ServiceUnavailable",
    "ToolCall",
    "Turn",
    "reward",
]
