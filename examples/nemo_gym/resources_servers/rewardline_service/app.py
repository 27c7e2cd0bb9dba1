"""A NeMo Gym resources server that has a Rewardline service verify each rollout.

Gym starts it in an environment of its own, so it imports only Gym and what Gym installs.
"""

import asyncio
import os
import time
from typing import Any

from aiohttp import ClientConnectionError
from nemo_gym.base_resources_server import (
    BaseMultiRewardVerifyResponse,
    BaseResourcesServerConfig,
    BaseVerifyRequest,
    ReverifyMode,
    SimpleResourcesServer,
)
from nemo_gym.server_utils import get_global_aiohttp_client
from pydantic import ConfigDict

RETRIED_STATUSES = {429, 502, 503, 504}


class Config(BaseResourcesServerConfig):
    REVERIFY_MODE = ReverifyMode.STATELESS

    url: str = "http://127.0.0.1:8400"
    fingerprint: str | None = None
    """The fingerprint that the run must keep. By default, the service's at the first rollout."""
    run: str | None = None
    retry_seconds: float = 120


class Rollout(BaseVerifyRequest):
    model_config = ConfigDict(extra="allow")  # the task's columns


class VerifiedRollout(BaseMultiRewardVerifyResponse):
    model_config = ConfigDict(extra="allow")


class Rewardline(SimpleResourcesServer):
    ray_enabled = False
    config: Config

    async def verify(self, body: Rollout) -> VerifiedRollout:
        config = self.config
        if config.fingerprint is None:
            current = (await self._post("score", {"samples": []}, {}))["fingerprint"]
            config.fingerprint = config.fingerprint or current  # another rollout may have pinned it meanwhile
        query = config.model_dump(include={"fingerprint", "run"}, exclude_none=True)
        verified = await self._post("verify", body.model_dump(mode="json"), query)
        # Gym's metrics read only top-level numbers.
        components = {f"reward_{name}": score for name, score in verified["reward_components"].items()}
        return VerifiedRollout.model_validate(verified | components)

    async def _post(self, route: str, body: dict[str, Any], query: dict[str, str]) -> Any:
        url, key = f"{self.config.url.rstrip('/')}/{route}", os.environ.get("REWARDLINE_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        deadline = time.monotonic() + self.config.retry_seconds
        while True:
            try:
                async with get_global_aiohttp_client().post(
                    url, json=body, params=query, headers=headers
                ) as reply:
                    if reply.ok:
                        return await reply.json()
                    problem, transient = await reply.text(), reply.status in RETRIED_STATUSES
            except ClientConnectionError as error:
                problem, transient = f"it is not answering: {error}", True
            if not transient or time.monotonic() >= deadline:
                raise RuntimeError(f"the reward service did not verify a rollout: {problem}")
            await asyncio.sleep(1)


if __name__ == "__main__":
    Rewardline.run_webserver()
