"""Sync and async clients of the service."""

import asyncio
import itertools
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Generic, Self, TypeVar

import httpx
from tenacity import AsyncRetrying, Retrying

from rewardline.client.chunks import SampleLike
from rewardline.client.protocol import (
    SHOULD_RETRY,
    Backoff,
    EncodedRequest,
    PinnedRewards,
    Plan,
    RewardLike,
    parse,
)
from rewardline.client.schema import HEARTBEAT_HEADER, RECORD_HEADER, RewardInfo, RewardList, ScoreResponse
from rewardline.errors import ConfigError

DEFAULT_URL = "http://127.0.0.1:8400"
LONGEST_HEARTBEAT = 30
"""Seconds. Proxies often close a connection that has been silent for a minute."""

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Transport = TypeVar("Transport")


def _http_options(
    url: str, api_key: str | None, timeout: float | None, concurrency: int, record: bool
) -> dict[str, Any]:
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ConfigError(f"not a valid URL: {error}", "url") from None
    if base.scheme not in ("http", "https") or not base.host:
        raise ConfigError(f"must begin with http:// or https://, as in {DEFAULT_URL}", "url")
    if concurrency < 1:
        raise ConfigError("must be at least 1", "concurrency")
    heartbeat = min(timeout / 4, LONGEST_HEARTBEAT) if timeout else LONGEST_HEARTBEAT
    headers = {"content-type": "application/json", HEARTBEAT_HEADER: f"{heartbeat:g}"}
    if not record:
        headers[RECORD_HEADER] = "no"
    if key := api_key or os.environ.get("REWARDLINE_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    return {
        "base_url": base,
        "headers": headers,
        "timeout": httpx.Timeout(timeout, connect=10, pool=None),
        "limits": httpx.Limits(
            max_connections=max(100, concurrency), max_keepalive_connections=max(20, concurrency)
        ),
        "trust_env": base.host not in ("127.0.0.1", "localhost", "::1"),  # no proxy can reach our loopback
    }


def _detached(response: httpx.Response) -> httpx.Response:
    """httpx's response and its stream refer to each other, so the request's body would live until a collection."""
    response.stream = httpx.ByteStream(b"")
    return response


class _Connection(Generic[Http, Transport]):
    """The arguments of both clients. Their decisions are in `Plan` and `Backoff`."""

    _http_type: type[Http]

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | None = 600,
        retry_seconds: float = 30,
        batch_size: int = 512,
        concurrency: int = 16,
        record: bool = True,
        transport: Transport | None = None,
    ) -> None:
        options = _http_options(url, api_key, timeout, concurrency, record)
        options["transport"] = transport
        self._http: Http = self._http_type(**options)
        self._retry_seconds = retry_seconds
        self._batch_size, self._concurrency = batch_size, concurrency

    def _retry_policy(self) -> dict[str, Any]:
        return {"retry": SHOULD_RETRY, "wait": Backoff(self._http.base_url, self._retry_seconds)}

    def _build(self, path: str, body: bytes | None = None, cached: bool = True) -> httpx.Request:
        """A request's id stays the same over retries, so that a service records it once."""
        headers = {"x-request-id": secrets.token_hex(8)}
        if not cached:
            headers["cache-control"] = "no-cache"
        return self._http.build_request("POST" if body else "GET", path, content=body, headers=headers)


class Client(_Connection[httpx.Client, httpx.BaseTransport]):
    """Scores samples through a Rewardline service.

    Args:
        api_key: By default `REWARDLINE_API_KEY`.
        timeout: Seconds to wait for a service that finishes no sample. One that makes progress is waited for.
        retry_seconds: How long to keep trying a service that is down, or overloaded and stuck.
        batch_size: Samples per request. A group is kept whole.
        concurrency: The most requests that one call has in flight.
        record: Whether a service that records may record these samples.
    """

    _http_type = httpx.Client

    def score(
        self,
        samples: Iterable[SampleLike],
        rewards: Sequence[RewardLike] | PinnedRewards | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        fingerprint: str | None = None,
        partial_groups: bool = False,
        cached: bool = True,
    ) -> ScoreResponse:
        """Score any number of samples. Results keep their order, and all come from one fingerprint.

        With `cached=False` the service scores each sample anew.
        """
        plan = Plan(samples, rewards, context, fingerprint, self._batch_size, partial_groups)
        if probe := plan.probe():
            plan.read_probe(self._send(self._build("score", probe.body)))
        requests = plan.requests()
        first = list(itertools.islice(requests, 2))
        if len(first) == 1:
            plan.read(first[0].places, self._send(self._build("score", first[0].body, cached)))
        else:
            self._send_concurrently(plan, itertools.chain(first, requests), cached)
        return plan.response()

    def pin(self, rewards: Sequence[RewardLike] | None = None) -> PinnedRewards:
        """Check these rewards, and pin them to the fingerprint that they have now."""
        return PinnedRewards(rewards, self.score([], rewards).fingerprint)

    def rewards(self) -> list[RewardInfo]:
        """The rewards that the service offers."""
        return parse(RewardList, self._send(self._build("rewards"))).rewards

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_concurrently(self, plan: Plan, requests: Iterable[EncodedRequest], cached: bool) -> None:
        in_flight: dict[Future[httpx.Response], list[int]] = {}

        def read_until(left: int) -> None:
            while len(in_flight) > left:
                for answered in wait(in_flight, return_when=FIRST_COMPLETED).done:
                    plan.read(in_flight.pop(answered), answered.result())

        threads = ThreadPoolExecutor(self._concurrency, "rewardline")
        try:
            for places, body in requests:
                read_until(self._concurrency - 1)
                request = self._build("score", body, cached)
                in_flight[threads.submit(self._send, request)] = places
            read_until(0)
        finally:
            threads.shutdown(wait=False)  # a refusal, or Ctrl-C, does not wait for the other requests

    def _send(self, request: httpx.Request) -> httpx.Response:
        return _detached(Retrying(**self._retry_policy())(self._http.send, request))


class AsyncClient(_Connection[httpx.AsyncClient, httpx.AsyncBaseTransport]):
    """`Client` for asyncio, with the same arguments."""

    _http_type = httpx.AsyncClient

    async def score(
        self,
        samples: Iterable[SampleLike],
        rewards: Sequence[RewardLike] | PinnedRewards | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        fingerprint: str | None = None,
        partial_groups: bool = False,
        cached: bool = True,
    ) -> ScoreResponse:
        """Score any number of samples. Results keep their order, and all come from one fingerprint."""
        plan = Plan(samples, rewards, context, fingerprint, self._batch_size, partial_groups)
        if probe := plan.probe():
            plan.read_probe(await self._send(self._build("score", probe.body)))
        in_flight: dict[asyncio.Task[httpx.Response], list[int]] = {}

        async def read_until(left: int) -> None:
            while len(in_flight) > left:
                done, _ = await asyncio.wait(in_flight, return_when=asyncio.FIRST_COMPLETED)
                for answered in done:
                    plan.read(in_flight.pop(answered), answered.result())

        try:
            for places, body in plan.requests():
                await read_until(self._concurrency - 1)
                request = self._build("score", body, cached)
                in_flight[asyncio.create_task(self._send(request))] = places
                await asyncio.sleep(0)  # encoding the next request holds the loop
            await read_until(0)
        finally:
            for task in in_flight:
                task.cancel()
            await asyncio.gather(*in_flight, return_exceptions=True)
        return plan.response()

    async def pin(self, rewards: Sequence[RewardLike] | None = None) -> PinnedRewards:
        """Check these rewards, and pin them to the fingerprint that they have now."""
        return PinnedRewards(rewards, (await self.score([], rewards)).fingerprint)

    async def rewards(self) -> list[RewardInfo]:
        """The rewards that the service offers."""
        return parse(RewardList, await self._send(self._build("rewards"))).rewards

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return _detached(await AsyncRetrying(**self._retry_policy())(self._http.send, request))
