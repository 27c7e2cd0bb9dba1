"""A chat-completions API, with the differences between its hosts."""

import json
import re
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from rewardline.completion.messages import message_text
from rewardline_server.remote.http_client import FailedRequest, HttpClient, RemoteError
from rewardline_server.remote.usage import current_judge_calls

_UNSUPPORTED = re.compile(r"(?i)unsupported|not support|deprecated")
_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|size|window)|maximum model length|(?:prompt|input) is too long"
    r"|exceeds the maximum number of tokens|string_above_max_length"
)


class Refusal(RemoteError):
    """The judge, or a filter before it, will not rule on this content."""


class TooLong(RemoteError):
    """The question does not fit in the judge's context."""


class ChatReply(NamedTuple):
    text: str
    tokens: Counter[str]


class Chat:
    """One model on one server."""

    def __init__(self, client: HttpClient, model: str) -> None:
        self._client, self._model = client, model
        # OpenAI's reasoning models refuse both. A deployment's name need not tell, so the first refusal does.
        self._refused: set[str] = set()

    async def complete(self, fields: dict[str, Any], max_tokens: int, seconds: float) -> ChatReply:
        """`fields` are laid over the defaults, and `None` removes one."""
        while True:
            defaults = self._defaults(max_tokens)
            if "max_completion_tokens" in fields:
                defaults.pop("max_tokens", None)
            body = {key: value for key, value in (defaults | fields).items() if value is not None}
            try:
                return _read(await self._client.post(body, seconds, _raise_reported_error))
            except FailedRequest as failure:
                ours = {"max_tokens", "temperature"} & (defaults.keys() - fields.keys())
                refused = {key for key in ours if key in failure.text}
                if not (failure.status == 400 and refused and _UNSUPPORTED.search(failure.text)):
                    raise _classify(failure) from None
                self._refused |= refused

    def _defaults(self, max_tokens: int) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        sampling = {} if "temperature" in self._refused else {"temperature": 0}
        return {"model": self._model, limit: max_tokens, **sampling}


shared_chat = cache(Chat)


def _raise_reported_error(answer: Any) -> None:
    """OpenRouter has sent its 200 before a provider fails. The status is then the `code` of an `error`."""
    match answer:
        case {"error": error} if error:
            pass
        case {"choices": [{"error": error}, *_]} if error:
            pass
        case {"choices": [{"finish_reason": "error"}, *_]}:
            error = "the reply ended with an error"
        case _:
            return
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    raise FailedRequest(status, json.dumps(error, ensure_ascii=False))


def _classify(failure: FailedRequest) -> RemoteError:
    if failure.status == 413 or (failure.status in (400, 422) and _TOO_LONG.search(failure.text)):
        return TooLong(f"the question is too long for the judge: {failure}")
    if failure.status in (400, 403) and re.search("content_filter|flagged", failure.text):
        return Refusal(f"the judge refused: {failure}")
    return failure


def _read(answer: Any) -> ChatReply:
    try:
        choice, usage = answer["choices"][0], answer.get("usage") or {}
        # Gemini adds the filter's name, as in "content_filter: OTHER", and may send no message.
        finish_reason, _, filter_name = str(choice.get("finish_reason")).partition(": ")
        message = choice.get("message") or {}
        content, refusal = message.get("content"), message.get("refusal")
        tokens = Counter({kind: int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion")})
    except (LookupError, TypeError, AttributeError, ValueError):
        raise RemoteError("the server's answer is not a chat completion") from None
    counted = current_judge_calls()
    counted.calls += 1
    counted.prompt_tokens += tokens["prompt"]
    counted.completion_tokens += tokens["completion"]
    # Even a verdict at the end of a cut reply counts for nothing: a 1 may be the start of a 10.
    if finish_reason == "length":
        where = "" if content else " while it was still reasoning"
        raise RemoteError(f"the judge ran out of tokens and was cut off{where}; raise max_tokens")
    if refusal or finish_reason == "content_filter" or not isinstance(content, str | list):
        raise Refusal(f"the judge refused: {str(refusal or filter_name or 'it gave no reply')[:200]}")
    if finish_reason == "abort":  # vLLM and SGLang, when they pause or shut down
        raise RemoteError("the server aborted the judge's reply")
    return ChatReply(message_text({"content": content}), tokens)  # Mistral's reasoning models answer in parts
