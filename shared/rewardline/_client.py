"""Sync and async clients of the service."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

import httpx

from rewardline._errors import ConfigError
from rewardline._protocol import Backoff, Plan, RewardLike, SampleLike, is_transient, parse
from rewardline._schema import RewardInfo, RewardList, ScoreResponse

DEFAULT_URL = "http://127.0.0.1:8400"
CHUNKS_IN_FLIGHT = 4

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Transport = TypeVar("Transport")


def _http_options(url: str, api_key: str | None, timeout: float | None) -> dict[str, Any]:
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ConfigError(f"not a valid URL: {error}", "url") from None
    if base.scheme not in ("http", "https") or not base.host:
        raise ConfigError(f"must begin with http:// or https://, as in {DEFAULT_URL}", "url")
    headers = {"content-type": "application/json"}
    if key := api_key or os.environ.get("REWARDLINE_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    return {
        "base_url": base,
        "headers": headers,
        "timeout": httpx.Timeout(timeout, connect=10, pool=None),
        "trust_env": base.host not in ("127.0.0.1", "localhost", "::1"),  # no proxy can reach our loopback
    }


class _Connection(Generic[Http, Transport]):
    """The arguments of both clients. Their decisions are in `Plan` and `Backoff`, which leaves them the waiting."""

    _http_type: type[Http]

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | None = 600,
        retry_seconds: float = 30,
        batch_size: int = 512,
        transport: Transport | None = None,
    ) -> None:
        options: dict[str, Any] = _http_options(url, api_key, timeout) | {"transport": transport}
        self._http: Http = self._http_type(**options)
        self._retry_seconds, self._batch_size = retry_seconds, batch_size


class Client(_Connection[httpx.Client, httpx.BaseTransport]):
    """Scores samples through a Rewardline service.

    Args:
        api_key: By default `REWARDLINE_API_KEY`.
        timeout: Seconds to wait for one request's answer.
        retry_seconds: How long to keep trying a service that is down or overloaded.
        batch_size: Samples per request. A group is never split.
    """

    _http_type = httpx.Client

    def score(
        self,
        samples: Iterable[SampleLike],
        rewards: Sequence[RewardLike] | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        fingerprint: str | None = None,
        partial_groups: bool = False,
    ) -> ScoreResponse:
        """Score any number of samples. Results keep their order, and all come from one fingerprint."""
        plan = Plan(samples, rewards, context, fingerprint, self._batch_size, partial_groups)

        def send(chunk: list[int]) -> ScoreResponse:
            return plan.read(chunk, self._request("POST", "score", plan.body(chunk)))

        first, *rest = plan.chunks
        answers = [send(first)]  # alone, to pin the fingerprint
        if rest:
            with ThreadPoolExecutor(CHUNKS_IN_FLIGHT) as threads:
                answers += threads.map(send, rest)
        return plan.merge(answers)

    def rewards(self) -> list[RewardInfo]:
        """The rewards that the service offers."""
        return parse(RewardList, self._request("GET", "rewards")).rewards

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        backoff = Backoff(self._http.base_url, self._retry_seconds)
        while True:
            try:
                response = self._http.request(method, path, content=body)
            except httpx.TransportError as error:
                time.sleep(backoff.delay(error))
                continue
            if not is_transient(response):
                return response
            time.sleep(backoff.delay(response))


class AsyncClient(_Connection[httpx.AsyncClient, httpx.AsyncBaseTransport]):
    """`Client` for asyncio, with the same arguments."""

    _http_type = httpx.AsyncClient

    async def score(
        self,
        samples: Iterable[SampleLike],
        rewards: Sequence[RewardLike] | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        fingerprint: str | None = None,
        partial_groups: bool = False,
    ) -> ScoreResponse:
        """Score any number of samples. Results keep their order, and all come from one fingerprint."""
        plan = Plan(samples, rewards, context, fingerprint, self._batch_size, partial_groups)
        in_flight = asyncio.Semaphore(CHUNKS_IN_FLIGHT)

        async def send(chunk: list[int]) -> ScoreResponse:
            async with in_flight:
                return plan.read(chunk, await self._request("POST", "score", plan.body(chunk)))

        first, *rest = plan.chunks
        answers = [await send(first)]  # alone, to pin the fingerprint
        tasks = [asyncio.ensure_future(send(chunk)) for chunk in rest]
        try:
            answers += await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        return plan.merge(answers)

    async def rewards(self) -> list[RewardInfo]:
        """The rewards that the service offers."""
        return parse(RewardList, await self._request("GET", "rewards")).rewards

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _request(self, method: str, path: str, body: bytes | None = None) -> httpx.Response:
        backoff = Backoff(self._http.base_url, self._retry_seconds)
        while True:
            try:
                response = await self._http.request(method, path, content=body)
            except httpx.TransportError as error:
                await asyncio.sleep(backoff.delay(error))
                continue
            if not is_transient(response):
                return response
            await asyncio.sleep(backoff.delay(response))
