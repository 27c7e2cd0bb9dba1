"""Sampling on a vLLM server with devices of its own."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any

from rewardline import RewardlineError
from rewardline_trainer.generation.interface import Completion, Request
from rewardline_trainer.generation.vllm.client import VllmServer
from rewardline_trainer.generation.vllm.settings import finish_reason, sampling_parameters
from rewardline_trainer.model.export import wire_weights
from rewardline_trainer.model.policy import Policy, Weights

REQUESTS_IN_FLIGHT = 512


class VllmServerGenerator:
    """Every rank sends its own prompts, and the first sends the weights."""

    def __init__(
        self, policy: Policy, server: VllmServer, send_weights: Callable[[Weights], None], max_length: int
    ) -> None:
        self._policy, self._server, self._send_weights = policy, server, send_weights
        self.max_length = min(max_length, server.max_model_len)
        self._slots = asyncio.Semaphore(REQUESTS_IN_FLIGHT)
        self._calls: set[asyncio.Task[None]] = set()

    def submit(self, requests: Sequence[Request]) -> None:
        for siblings in _siblings(requests):
            call = asyncio.create_task(self._complete(siblings))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)

    def work_until(self, finished: Future[Any]) -> None:
        wait([finished])

    def sleep(self) -> None:
        pass

    def update_weights(self) -> None:
        def update() -> None:
            weights = wire_weights(self._policy)
            try:
                if self._policy.ranks.rank == 0:
                    # Requests under way are frozen, and go on with the new weights.
                    self._server.call("/pause?mode=keep&clear_cache=false")
                    self._send_weights(weights)
                    self._reset_prefix_cache()
                    self._server.call("/resume")
            finally:
                deque(weights, maxlen=0)  # every rank must finish gathering, even if sending failed

        self._policy.ranks.gather(update)

    async def _complete(self, siblings: list[Request]) -> None:
        first = siblings[0]
        body = {
            "prompt": first.prompt,
            "n": len(siblings),
            "return_token_ids": True,
            **sampling_parameters(first),
        }
        try:
            async with self._slots:
                answer = await self._server.send("/v1/completions", body)
            choices = sorted(answer["choices"], key=lambda choice: choice["index"])
            completions = list(map(_completion, choices))
            for request, completion in zip(siblings, completions, strict=True):
                request.result.set_result(completion)
        except Exception as error:
            for request in siblings:
                if not request.result.done():
                    request.result.set_exception(error)

    def _reset_prefix_cache(self) -> None:
        if not self._server.call("/reset_prefix_cache?reset_running_requests=true")["success"]:
            raise RewardlineError("vLLM kept its prefix cache, which was computed with the old weights")


def _siblings(requests: Sequence[Request]) -> list[list[Request]]:
    """Group the requests that can share a call: vLLM gives a prompt's `n` completions consecutive seeds."""
    runs: list[list[Request]] = []
    for request in requests:
        last = runs[-1][-1] if runs else None
        if last and (request.seed, request.prompt) == (last.seed + 1, last.prompt):
            runs[-1].append(request)
        else:
            runs.append([request])
    return runs


def _completion(choice: dict[str, Any]) -> Completion:
    reason = finish_reason(choice["finish_reason"])
    return Completion(choice["token_ids"], choice["logprobs"]["token_logprobs"], reason)
