"""A group of rollouts as the page's script reads it, with long texts cut short."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import mean
from typing import Any, TypeVar

from rewardline.client.schema import Component
from rewardline.completion.turns import Turn
from rewardline.internal import json_text
from rewardline.internal.credentials import hide_credentials
from rewardline.pages.conversation import messages_for_page
from rewardline.runs.format import SavedRollout
from rewardline.sample import Sample, completion_turns, prompt_turns

T = TypeVar("T")

CHARACTERS = 4000
MESSAGE_CHARACTERS = 1000
NOTE_CHARACTERS = 400
MESSAGES = 40
CALLS = 8
ARGUMENTS = 16
SEQUENCES = 8
PARTS = 32
ROW_DIFFERENCES = ("columns", "gold_columns", "missing_rows", "extra_rows")
GAP = "left out …]"


class GroupExcerpt:
    """Some of a group's rollouts, with the mean and the spread of the whole group."""

    def __init__(self, rollouts: Sequence[SavedRollout]) -> None:
        first = rollouts[0]
        scores = [
            each.result.score for each in rollouts if each.result.score is not None and each.result.components
        ]
        middle = mean(scores) if scores else None  # exact, so that equal scores are not above their mean
        earlier, question = split_prompt(first.sample)
        self._facts = {
            "earlier": _messages(earlier, []),
            "prompt": clip(question),
            "answer": None
            if first.sample.answer is None
            else clip(plain(first.sample.answer), NOTE_CHARACTERS),
            "source": None if first.source is None else clip(plain(first.source), NOTE_CHARACTERS),
            "size": len(rollouts),
            "mean": middle,
            "spread": len(set(scores)) > 1,
        }
        best_first = sorted(rollouts, key=lambda each: (each.result.score is None, -(each.result.score or 0)))
        alike = Counter(json_text.encode(_row(each, middle)) for each in best_first)
        self._rows = [json_text.decode(row) | {"times": times} for row, times in alike.items()]

    def with_rows(self, count: int) -> dict[str, Any]:
        """The best, the worst, a `null` and one that was cut off are always among the rows."""
        rows = self._rows
        scored = [at for at, row in enumerate(rows) if row["score"] is not None]
        null = [at for at, row in enumerate(rows) if row["score"] is None]
        cut_off = [at for at, row in enumerate(rows) if row["truncated"]]
        needed = {*scored[:1], *scored[-1:], *null[:1], *cut_off[:1]}
        others = [at for at in range(len(rows)) if at not in needed]
        kept = sorted([*needed, *spread_evenly(others, count - len(needed))])
        group = self._facts | {"rollouts": [rows[at] for at in kept]}
        return group | {"shortened": GAP.encode() in json_text.encode(group)}


def spread_evenly(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` items. From two on, the first and the last are among them."""
    if len(items) <= count:
        return items
    return [items[round(at * (len(items) - 1) / max(count - 1, 1))] for at in range(count)]


def split_prompt(sample: Sample) -> tuple[list[Turn], str]:
    """A system message and examples, which many prompts share, and the text from the user's last message on."""
    turns = prompt_turns(sample)
    start = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0)
    texts = [turn.text for turn in turns[start : start + 1]]
    texts += [" ".join([f"{turn.role}:", turn.text, *map(str, turn.calls)]) for turn in turns[start + 1 :]]
    return turns[:start], "\n".join(texts)


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json_text.encode(value).decode()


def clip(text: str, limit: int = CHARACTERS) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [… {len(text) - limit:,} characters {GAP} {text[-limit // 2 :]}"


def _row(rollout: SavedRollout, group_mean: float | None) -> dict[str, Any]:
    sample, result = rollout.sample, rollout.result
    return _completion(sample) | {
        "score": result.score,
        "status": result.status,
        "rank": _rank(result.score, group_mean),
        "turns": result.turns,
        "tokens": len(sample.token_ids) if sample.token_ids else sample.num_tokens,
        "truncated": sample.finish_reason == "length",
        "crash": clip(hide_credentials(plain(sample.info.get("agent_error") or "")), NOTE_CHARACTERS),
        "sequences": [_other_sequence(each, sample) for each in rollout.other_sequences[:SEQUENCES]],
        "sequenceCount": len(rollout.other_sequences),
        "parts": list(islice(_parts(result.components), PARTS)),
    }


def _rank(score: float | None, group_mean: float | None) -> str:
    if score is None or group_mean is None:
        return "null"
    if score == group_mean:
        return "even"
    return "above" if score > group_mean else "below"


def _completion(sample: Sample) -> dict[str, Any]:
    if isinstance(sample.completion, str):
        return {"text": clip(sample.completion)}
    if not sample.completion:  # its environment failed before the first turn
        return {"text": ""}
    turns = completion_turns(sample)
    if len(turns) == 1 and turns[0].role == "assistant" and not (turns[0].calls or turns[0].unreadable):
        return {"text": clip(turns[0].text)}
    return {"messages": _messages([], turns)}


def _other_sequence(sequence: Any, scored: Sample) -> list[dict[str, Any]]:
    try:
        sample = Sample.model_validate({**sequence, "info": scored.info})
    except (TypeError, ValueError):
        return [_note("[this sequence cannot be read]")]
    return _messages(prompt_turns(sample), completion_turns(sample) if sample.completion else [])


def _note(text: str) -> dict[str, Any]:
    return {"role": "", "turn": None, "reasoning": "", "text": text, "calls": []}


def _messages(prompt: Sequence[Turn], completion: Sequence[Turn]) -> list[dict[str, Any]]:
    messages = messages_for_page(prompt, completion, lambda text: clip(text, MESSAGE_CHARACTERS))
    for message in messages:
        if (extra := len(message["calls"]) - CALLS) > 0:
            message["calls"] = message["calls"][:CALLS]
            message["text"] += f" [… {extra:,} calls {GAP}"
        for call in message["calls"]:
            if (extra := len(call["arguments"]) - ARGUMENTS) > 0:
                call["arguments"][ARGUMENTS:] = [{"name": "…", "text": f"[… {extra:,} arguments {GAP}"}]
    if (extra := len(messages) - MESSAGES) > 0:
        messages[MESSAGES // 2 : -MESSAGES // 2] = [_note(f"[… {extra:,} messages {GAP}")]
    return messages


def _parts(components: dict[str, Component], prefix: str = "") -> Iterator[dict[str, Any]]:
    for name, part in components.items():
        drawn = _drawn_details(part.details)
        reason = part.reason
        details = _details({key: value for key, value in part.details.items() if key not in drawn})
        if part.status != "ok":  # a failure may quote a URL, and earlier versions stored it with its key
            reason, details = hide_credentials(reason), hide_credentials(details)
        yield {
            "name": clip(prefix + name, NOTE_CHARACTERS),
            "nested": bool(prefix),
            "score": part.score,
            "weight": part.weight,
            "status": part.status,
            "turns": part.turns,
            "reason": clip(reason, NOTE_CHARACTERS),
            "details": drawn,
            "otherDetails": clip(details, NOTE_CHARACTERS),
        }
        yield from _parts(part.components or {}, f"{prefix}{name} › ")


def _drawn_details(details: dict[str, Any]) -> dict[str, Any]:
    """The details that shared.js reads: an `on_error` number, and a query's rows if they are not too large."""
    drawn = {"on_error": details["on_error"]} if isinstance(details.get("on_error"), int | float) else {}
    rows = {key: details.get(key) for key in ROW_DIFFERENCES}
    if all(isinstance(each, list) for each in rows.values()) and len(plain(rows)) <= CHARACTERS:
        drawn |= rows
    return drawn


def _details(details: dict[str, Any]) -> str:
    """The details as one line. A list of tests is replaced by the first that failed."""
    tests = details.get("tests")
    if isinstance(tests, list) and all(isinstance(test, dict) and "verdict" in test for test in tests):
        details = {key: value for key, value in details.items() if key != "tests"}
        if failed := [test for test in tests if test["verdict"] not in ("passed", "not run", "skipped")]:
            details |= failed[0]
    return " · ".join(f"{key}: {plain(value)}" for key, value in details.items())
