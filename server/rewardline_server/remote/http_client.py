"""Another HTTP server, called within bounds of concurrency and rate, and with retries."""

import asyncio
import base64
import logging
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx
from aiolimiter import AsyncLimiter
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential, wait_random

from rewardline import ConfigError, RewardlineError
from rewardline.internal.retry_after import retry_after

LONGEST_RETRY_AFTER = 120

# At INFO, which a plug-in may turn on, httpx logs each URL with its credentials.
logging.getLogger("httpx").setLevel(logging.WARNING)


class RemoteError(RewardlineError):
    """A call to another server failed. The message holds neither the URL nor any credential."""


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


def _is_rate_limit(error: BaseException) -> bool:
    return isinstance(error, FailedRequest) and error.is_transient and error.status == 429


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, FailedRequest) and error.is_transient and error.status != 429


# Hosted APIs count by the minute, so these waits add up to more than one.
_retry_rate_limits = retry(
    retry=retry_if_exception(_is_rate_limit),
    wait=wait_exponential(max=32) + wait_random(0, 1),
    stop=stop_after_attempt(8),
    reraise=True,
)
_retry_outages = retry(
    retry=retry_if_exception(_is_outage),
    wait=wait_exponential(multiplier=0.25) + wait_random(0, 0.25),
    stop=stop_after_attempt(4),
    reraise=True,
)


class HttpClient:
    def __init__(
        self, url: str, key_variable: str | None, concurrency: int, per_minute: float | None
    ) -> None:
        key = os.environ.get(key_variable, "").strip() if key_variable else ""
        if key_variable and not key:
            # The value is not quoted, since it may be the key itself.
            raise ConfigError(
                "names no environment variable that is set; give a name, not the key", "api_key_env"
            )
        self._url = httpx.URL(url)
        self._secrets = _secrets(self._url, key)
        self._slots = asyncio.Semaphore(concurrency)
        self._rate = AsyncLimiter(1, 60 / per_minute) if per_minute else nullcontext()
        self._paused_until = 0.0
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
        try:
            async with self._slots:
                return await self._post_with_retries(body, seconds, check)
        except FailedRequest as failure:
            raise FailedRequest(failure.status, self._redact(failure.text)) from None

    @_retry_rate_limits
    @_retry_outages
    async def _post_with_retries(
        self, body: dict[str, Any], seconds: float, check: Callable[[Any], None] | None
    ) -> Any:
        while (pause := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110  (it may be extended)
            await asyncio.sleep(pause)
        async with self._rate:
            answer = await self._send(body, seconds)
        if check:
            check(answer)
        return answer

    async def _send(self, body: dict[str, Any], seconds: float) -> Any:
        try:
            async with asyncio.timeout(seconds):
                response = await self._http.post(self._url, json=body)
        except TimeoutError:
            raise FailedRequest(None, f"no answer in {seconds:g} s") from None
        except httpx.HTTPError as error:
            raise FailedRequest(None, type(error).__name__) from None
        if not response.is_success:
            failure = FailedRequest(response.status_code, response.text, retry_after(response) or 0)
            if failure.is_transient:  # Retry-After pauses every caller
                self._paused_until = max(self._paused_until, time.monotonic() + failure.retry_after)
            raise failure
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
