"""The client's decisions, free of I/O so that the sync and async clients share them."""

import random
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx
from pydantic import ValidationError
from tenacity import RetryCallState, retry_if_exception_type, retry_if_result, wait_exponential

from rewardline.client.chunks import Chunk, Chunker, SampleLike
from rewardline.client.schema import (
    IDLE_HEADER,
    UNREAD_HEADER,
    WHOLE_GROUPS_HEADER,
    JudgeUsage,
    Result,
    RewardSpec,
    ScoreResponse,
)
from rewardline.errors import FingerprintMismatch, NoRewardWarning, RequestError, ServiceUnavailable
from rewardline.internal.retry_after import retry_after
from rewardline.internal.validation import M

RewardLike = str | RewardSpec | Mapping[str, Any]

LONGEST_STEP = 5.0
_GROWING_WAIT = wait_exponential(0.1, max=LONGEST_STEP)
FOREIGN = "http_error"
"""The code of an error that something other than the service sent."""
RETRIED_STATUSES = {408, 429, 502, 503, 504}
# Scoring has no side effects, so any broken exchange may be repeated. A read timeout is not:
# the service is probably still at work, and a second copy would add to its load.
RETRIED_ERRORS = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout, httpx.WriteTimeout)


@dataclass
class PinnedRewards:
    """Rewards that may not change during a run. Pass it to `score` in place of a list of rewards.

    It keeps the fingerprint of the first answer, and any call that finds another raises `FingerprintMismatch`.
    It holds no connection, so it can be pickled and shared by any number of clients.
    """

    rewards: Sequence[RewardLike] | None = None
    fingerprint: str = ""
    """Empty until the first answer."""

    def confirm(self, fingerprint: str) -> None:
        """The service checks a request's fingerprint. This covers requests sent before the first answer."""
        self.fingerprint = self.fingerprint or fingerprint
        if fingerprint != self.fingerprint:
            message = f"the rewards have changed: the fingerprint is now {fingerprint}"
            raise FingerprintMismatch(message, 409, "fingerprint_mismatch", "fingerprint")


class EncodedRequest(NamedTuple):
    places: list[int]
    """The indices of the request's samples among the caller's."""
    body: bytes


class Plan:
    """One call to `score`: the requests to send, and the results that have come."""

    def __init__(
        self,
        samples: Iterable[SampleLike],
        rewards: Sequence[RewardLike] | PinnedRewards | None,
        context: Mapping[str, Any] | None,
        fingerprint: str | None,
        batch_size: int,
        partial_groups: bool = False,
    ) -> None:
        self._pinned = rewards if isinstance(rewards, PinnedRewards) else PinnedRewards(rewards)
        if fingerprint is not None:
            self._pinned.confirm(fingerprint)
        rewards = self._pinned.rewards
        rewards = [rewards] if isinstance(rewards, str | RewardSpec | Mapping) else rewards
        self._head: dict[str, Any] = {
            "rewards": None if rewards is None else [_reward_fields(each) for each in rewards],
            "context": None if context is None else dict(context),
            "partial_groups": partial_groups,
        }
        self._chunker = Chunker(samples, batch_size)
        self._results: dict[int, Result] = {}
        self._judge_usage = JudgeUsage()

    def probe(self) -> EncodedRequest | None:
        """A request without samples, if the call is large. The answer says what need not be sent."""
        return self._encode(Chunk()) if self._chunker.is_large else None

    def read_probe(self, response: httpx.Response) -> None:
        self.read([], response)
        self._chunker.unread = response.headers.get(UNREAD_HEADER, "").split(",")
        self._chunker.needs_whole_groups = response.headers.get(WHOLE_GROUPS_HEADER) != "no"

    def requests(self) -> Iterator[EncodedRequest]:
        return map(self._encode, self._chunker)

    def _encode(self, chunk: Chunk) -> EncodedRequest:
        head = self._head | {"fingerprint": self._pinned.fingerprint or None}
        return EncodedRequest([row.place for row in chunk.rows], chunk.body(head))

    def read(self, places: list[int], response: httpx.Response) -> None:
        try:
            answer = parse(ScoreResponse, response)
        except RequestError as error:
            if error.field and error.field.startswith("samples["):  # count as the caller does
                place, _, rest = error.field.removeprefix("samples[").partition("]")
                error.field = f"samples[{places[int(place)]}]{rest}"
            raise
        self._pinned.confirm(answer.fingerprint)
        self._results.update(zip(places, answer.results, strict=True))
        self._judge_usage += answer.judge_usage

    def response(self) -> ScoreResponse:
        results = [self._results[place] for place in range(len(self._results))]
        if skipped := [index for index, result in enumerate(results) if result.status == "skipped"]:
            first = results[skipped[0]]
            name = f"sample {first.id!r}" if first.id is not None else f"the sample at index {skipped[0]}"
            message = f"no reward applied to {len(skipped)} of {len(results)} samples, such as {name}"
            warnings.warn(message, NoRewardWarning, stacklevel=3)
        usage = self._judge_usage if self._judge_usage.calls else None
        return ScoreResponse(results=results, fingerprint=self._pinned.fingerprint, judge_usage=usage)


class Backoff:
    """The `wait` of one request's retries. The deadline counts from the first failure, however long that took."""

    def __init__(self, url: httpx.URL, retry_seconds: float) -> None:
        self._url = url.copy_with(userinfo=b"")
        self._retry_seconds = retry_seconds
        self._deadline: float | None = None

    def __call__(self, state: RetryCallState) -> float:
        """Seconds to wait before the next try. Raises `ServiceUnavailable` when there is to be none."""
        assert state.outcome is not None
        now, failure = time.monotonic(), state.outcome.exception() or state.outcome.result()
        self._deadline = self._deadline or now + self._retry_seconds
        if isinstance(failure, httpx.Response) and IDLE_HEADER in failure.headers:
            last_progress = now - float(failure.headers[IDLE_HEADER])  # a full queue that moves is no outage
            self._deadline = max(self._deadline, last_progress + self._retry_seconds)
        wait = min(_GROWING_WAIT(state) * random.uniform(1, 1.5), self._deadline - now)
        if isinstance(failure, httpx.Response):
            asked, (message, code, _) = retry_after(failure) or 0, _problem(failure)
            cause = message if code == FOREIGN else f"HTTP {failure.status_code}: {message}"
            retried = asked <= max(self._retry_seconds, LONGEST_STEP)
            if not retried:
                cause += f"; it asks for a wait of {asked:.0f} s"
            wait = max(wait, asked * random.uniform(1, 1.25))  # callers refused together return apart
        else:
            cause, retried = f"{type(failure).__name__}: {failure}", isinstance(failure, RETRIED_ERRORS)
        if not retried or now >= self._deadline:
            raise ServiceUnavailable(f"the reward service at {self._url} is not answering ({cause})")
        return wait


def _is_transient(response: httpx.Response) -> bool:
    """A 500 that is not the service's own comes from a proxy, as when a replica dies under a request."""
    status = response.status_code
    return status in RETRIED_STATUSES or (status == 500 and _problem(response)[1] == FOREIGN)


SHOULD_RETRY = retry_if_exception_type(httpx.TransportError) | retry_if_result(_is_transient)


def parse(model: type[M], response: httpx.Response) -> M:
    """The response's content, or the error that it reports."""
    status = response.status_code
    if response.is_success:
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise ServiceUnavailable("the server that answered is not a Rewardline service") from None
    message, code, field = _problem(response)
    if response.is_server_error:
        raise ServiceUnavailable(f"the reward service failed: {message}")
    raise (FingerprintMismatch if status == 409 else RequestError)(message, status, code, field)


def _problem(response: httpx.Response) -> tuple[str, str, str | None]:
    """A refusal's message, code and field."""
    try:
        error = response.json()["error"]
        return error["message"], error["code"], error["field"]
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code} {response.reason_phrase}", FOREIGN, None


def _reward_fields(reward: RewardLike) -> str | dict[str, Any]:
    if isinstance(reward, RewardSpec):
        return reward.model_dump(exclude_unset=True)  # what is unset comes from the service's config
    return reward if isinstance(reward, str) else dict(reward)
