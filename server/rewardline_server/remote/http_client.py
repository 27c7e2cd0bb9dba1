"""Another HTTP server, called within bounds of concurrency and rate, and with retries."""

import asyncio
import base64
import logging
import os
import random
import time
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from rewardline import ConfigError, RewardlineError
from rewardline.internal.retry_after import retry_after

OUTAGE_WAITS: tuple[float, ...] = (0.25, 0.5, 1)
"""Seconds before each further try. Jitter makes a wait up to half as long again."""
RATE_LIMIT_WAITS: tuple[float, ...] = (1, 2, 4, 8, 16, 32, 32)
"""Hosted APIs count by the minute, so these add up to more than one."""
LONGEST_RETRY_AFTER = 120

# At INFO, which a plug-in may turn on, httpx logs each URL with its credentials.
logging.getLogger("httpx").setLevel(logging.WARNING)


class RemoteError(RewardlineError):
    """Its message holds neither the URL nor any credential."""


class FailedRequest(RemoteError):
    """One try failed. `status` is `None` if no answer came."""

    def __init__(self, status: int | None, text: str, retry_after: float = 0) -> None:
        cause = text if status is None else f"HTTP {status}: {' '.join(text.split())[:300]}"
        super().__init__(f"the server failed ({cause})")
        self.status, self.text, self.retry_after = status, text, retry_after

    @property
    def is_transient(self) -> bool:
        # OpenAI also answers 429 when an account has no credit left.
        if self.retry_after > LONGEST_RETRY_AFTER or "insufficient_quota" in self.text:
            return False
        return self.status is None or self.status >= 500 or self.status in (408, 429)


class HttpClient:
    def __init__(
        self, url: str, key_variable: str | None, concurrency: int, per_minute: float | None
    ) -> None:
        key = os.environ.get(key_variable, "").strip() if key_variable else ""
        if key_variable and not key:
            raise ConfigError(f"the environment variable {key_variable} is not set", "api_key_env")
        self._url = httpx.URL(url)
        self._secrets = _secrets(self._url, key)
        self._interval = 60 / per_minute if per_minute else 0.0
        self._next_start = 0.0
        self._slots, self._pacing = asyncio.Semaphore(concurrency), asyncio.Lock()
        self._http = httpx.AsyncClient(
            headers=_key_headers(self._url, key),
            limits=httpx.Limits(max_connections=concurrency, max_keepalive_connections=concurrency),
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),
            timeout=None,
        )

    async def post(
        self, body: dict[str, Any], seconds: float, check: Callable[[Any], None] | None = None
    ) -> Any:
        """The JSON of the answer. `seconds` bounds each try; waiting for a turn is not counted.

        `check` may raise `FailedRequest` for an error that is reported inside a successful answer.
        """
        outage_waits, rate_limit_waits = iter(OUTAGE_WAITS), iter(RATE_LIMIT_WAITS)
        async with self._slots:
            while True:
                await self._wait_for_turn()
                try:
                    answer = await self._send(body, seconds)
                    if check:
                        check(answer)
                    return answer
                except FailedRequest as failure:
                    wait = next(rate_limit_waits if failure.status == 429 else outage_waits, None)
                    if wait is None or not failure.is_transient:
                        raise FailedRequest(failure.status, self._redact(failure.text)) from None
                    asked = failure.retry_after
                if asked > 0:  # it pauses every caller
                    self._next_start = max(self._next_start, time.monotonic() + asked)
                else:
                    await asyncio.sleep(wait * random.uniform(1, 1.5))

    async def _wait_for_turn(self) -> None:
        async with self._pacing:
            while (wait := self._next_start - time.monotonic()) > 0:  # noqa: ASYNC110  (Retry-After may move it)
                await asyncio.sleep(wait)
            self._next_start = time.monotonic() + self._interval

    async def _send(self, body: dict[str, Any], seconds: float) -> Any:
        try:
            async with asyncio.timeout(seconds):
                response = await self._http.post(self._url, json=body)
        except TimeoutError:
            raise FailedRequest(None, f"no answer in {seconds:g} s") from None
        except httpx.HTTPError as error:
            raise FailedRequest(None, type(error).__name__) from None
        if not response.is_success:
            raise FailedRequest(response.status_code, response.text, retry_after(response) or 0)
        try:
            return response.json()
        except ValueError:
            raise RemoteError("the server's answer is not JSON") from None

    def _redact(self, text: str) -> str:
        """Servers quote the key that they refuse, and the URL that they cannot find."""
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text


shared_client = cache(HttpClient)
"""Rewards that name one server with the same bounds share them."""


def with_path(url: str, path: str) -> str:
    """`url` with `path` at the end of its own path, and so before any query."""
    address, mark, query = url.partition("?")
    try:
        httpx.URL(url)
    except httpx.InvalidURL:  # its message quotes a part of the URL
        raise ConfigError("is not a valid URL; a password in it must be percent-encoded", "url") from None
    return address.rstrip("/").removesuffix(path) + path + mark + query


def _key_headers(url: httpx.URL, key: str) -> dict[str, str]:
    if not key:
        return {}
    headers = {"authorization": f"Bearer {key}"}
    # Azure's versioned routes take a resource's key in a header of their own, and an Entra token (a JWT) as usual.
    if "api-version" in url.params and not key.startswith("eyJ"):
        headers["api-key"] = key
    return headers


def _secrets(url: httpx.URL, key: str) -> list[str]:
    """Each way to spell what may be a credential, the longest first."""
    values = [key, url.password or url.username, url.query.decode()]
    values += [value for name, value in url.params.multi_items() if name != "api-version" and len(value) > 3]
    if url.userinfo:
        values.append(base64.b64encode(f"{url.username}:{url.password}".encode()).decode())
    spellings = {spelling for value in values if value for spelling in (value, quote(value, safe=""))}
    return sorted(spellings, key=len, reverse=True)
