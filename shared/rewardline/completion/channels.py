"""Rewrites a turn that is a series of messages, as gpt-oss's is, in the tags that other families use."""

import re
from collections.abc import Iterator

from rewardline.completion.marks import KIMI_THINK, THINK, TOOL_RESPONSE, Marks, Pair

# gpt-oss and Muse end a header with the first; Inkling has one token for each kind of content.
_HEADER_ENDS = ("<|message|>", "<|content_thinking|>", "<|content_text|>", "<|content_invoke_tool_json|>")
_SPECIAL_TOKENS = (*_HEADER_ENDS, "<|channel|>")
_SPECIAL = Marks(_SPECIAL_TOKENS)
_HEADER_END = re.compile("|".join(map(re.escape, _HEADER_ENDS)))
_MESSAGE_END = re.compile(r"<\|(?:end|call|return|start|eom|eot|end_message|content_model_end_sampling)\|>")
_RECIPIENT = re.compile(r"to=(?:functions\.)?([\w.-]+)")

# Decoded without special tokens, a header runs into the text around it.
_TO = r" ?to=[\w.-]{1,100}?"
_TYPE = r"(?: ?(?:json|code))?"
_CALL_HEADER = (
    rf"(?:(?:commentary|analysis){_TO}(?:{_TYPE}(?=\s?\{{)| code)|{_TO}(?:commentary|analysis){_TYPE})"
)
_BARE_HEADER = re.compile(
    rf"((?:^|assistant){_CALL_HEADER}|assistant(?:final|analysis|commentary)|^(?:analysis|commentary)"
    r"|functions\.[\w.-]{1,100} to=assistant(?:commentary)?)"
)
_BARE_HEADERS = ("assistantfinal", "assistantanalysis", "assistantcommentary", "assistant to=functions.")
_BARE_LATER = Marks(_BARE_HEADERS)
# "analysisWe need" is a channel; "analysis of variance" and "analysisResult = 1" are not.
_BARE_START = re.compile(rf"analysis[A-Z][a-z'’]*[,:.]? [^=]|{_CALL_HEADER}")

_KIMI_SEPARATOR = "<|sep|>"
_KIMI_SPACED_MARK = re.compile(r"(<\|(?:open|close)\|>) ([^<>]{1,500}?) <\|sep\|>")
_KIMI_REPLY = Pair("<|open|>response<|sep|>", "<|close|>response<|sep|>")
_KIMI_REASONING_END = re.compile("|".join(map(re.escape, (KIMI_THINK.closer, *_KIMI_REPLY))))
_KIMI_WRAPPER = re.compile(r"<\|(?:open|close)\|>(?:response|message)<\|sep\|>(?: ?<\|end_of_msg\|>)?")

_GRANITE_OPENERS = ("Here is my thought process:", "Here's my thought process:")
_GRANITE_CLOSER = re.compile(r"Here(?: is|'s) my response:")

CHANNEL_MARKS = (*_SPECIAL_TOKENS, *_BARE_HEADERS, _KIMI_SEPARATOR)
CHANNEL_STARTS = ("<|", "analysis", "commentary", "to=", *_GRANITE_OPENERS)


def channels_as_tags(text: str) -> str | None:
    """The turn in `<think>` and call tags, or `None` if it has no channels."""
    if _KIMI_SEPARATOR in text:
        return _kimi_as_tags(text)
    if text.lstrip().startswith(_GRANITE_OPENERS):
        return THINK.opener + _GRANITE_CLOSER.sub(THINK.closer, text.partition(":")[2], count=1)
    if _SPECIAL.occur_in(text):
        messages = _marked_messages(text)
    elif _BARE_START.match(text) or _BARE_LATER.occur_in(text):
        messages = _bare_messages(text)
    else:
        return None
    tagged = [_as_tags(header, body) for header, body in messages]
    if tagged and tagged[-1].startswith(THINK.opener):
        tagged[-1] = tagged[-1].removesuffix(THINK.closer)  # no answer follows, so it is unfinished
    return "".join(tagged)


def _kimi_as_tags(text: str) -> str | None:
    """Kimi K3 may leave its reasoning by opening the reply, or skip it and only close the reply."""
    text = _KIMI_SPACED_MARK.sub(r"\1\2<|sep|>", text)  # some decoders put spaces around special tokens
    if not (end := _KIMI_REASONING_END.search(text)):
        return text if KIMI_THINK.opener in text else None
    before, after = (
        text[: end.start()].replace(KIMI_THINK.opener, ""),
        _KIMI_WRAPPER.sub("", text[end.end() :]),
    )
    after = after.replace(KIMI_THINK.opener, THINK.opener).replace(KIMI_THINK.closer, THINK.closer)
    if end[0] == _KIMI_REPLY.closer or not before.strip():
        return before + after
    return THINK.opener + before.replace(THINK.closer, " ") + THINK.closer + after


def _marked_messages(text: str) -> Iterator[tuple[str, str]]:
    for index, message in enumerate(_MESSAGE_END.split(text)):
        if end := _HEADER_END.search(message):
            yield message[: end.end()], message[end.end() :]
        elif index == 0 and message.strip():
            yield "analysis", message  # the prompt held its header


def _bare_messages(text: str) -> Iterator[tuple[str, str]]:
    opening, *rest = _BARE_HEADER.split(text)
    if opening.strip():
        yield "analysis", opening
    for header, body in zip(rest[::2], rest[1::2], strict=True):
        if "to=" in header:  # the channel and the content's type have run into the recipient's name
            header = re.sub(r"(?:commentary|analysis)? ?(?:json|code)?$", "", header)
        yield header, body


def _as_tags(header: str, body: str) -> str:
    recipient = found[1] if (found := _RECIPIENT.search(header)) else None
    if recipient == "assistant" or "<|message_tool|>" in header or header.startswith("tool "):
        return TOOL_RESPONSE.opener + body.replace(TOOL_RESPONSE.closer, " ") + TOOL_RESPONSE.closer
    if "<|content_invoke_tool_json|>" in header:
        return f"<tool_call>{body}</tool_call>"
    if recipient not in (None, "self", "user", "commentary", "developer"):
        return body if body.startswith("<atem:") else f"<function={recipient}>{body}</function>"
    has_no_address = header.replace("assistant", "").strip() == "<|message|>"  # in Muse, that is reasoning
    if (
        has_no_address
        or recipient in ("self", "developer")
        or "analysis" in header
        or "<|content_thinking|>" in header
    ):
        return THINK.opener + body.replace(THINK.closer, " ") + THINK.closer
    return body
