"""What the workbench shows of a request besides its scores: its episodes, and how to make it from elsewhere."""

import json
import shlex
from pprint import pformat
from typing import Any

from pydantic import BaseModel, RootModel

from rewardline import Sample
from rewardline.completion.reasoning import Reasoning
from rewardline.internal.config import dump_yaml
from rewardline.internal.validation import validate, within
from rewardline.pages.conversation import messages_for_page
from rewardline.sample import completion_turns, prompt_turns, with_reasoning


class TypedRequest(BaseModel):
    """A body of `/score`, left as it was typed so that the snippets say the same."""

    rewards: list[dict[str, Any]]
    samples: list[dict[str, Any]]
    context: dict[str, Any] | None = None


class Preview(BaseModel):
    episodes: list[list[dict[str, Any]] | None]
    """Each sample's messages, unless its completion is plain text."""
    snippets: dict[str, str]


def preview(request: TypedRequest, url: str, needs_key: bool, reasoning: Reasoning) -> Preview:
    episodes = []
    for at, fields in enumerate(request.samples):
        with within(f"samples[{at}]"):
            sample = validate(Sample, fields, "field")
        episodes.append(_episode(with_reasoning(sample, reasoning)))
    url = url.rstrip("/")
    snippets = {
        "config": _config(request),
        "curl": _curl(request, url, needs_key),
        "python": _python(request, url),
    }
    return Preview(episodes=episodes, snippets=snippets)


def _episode(sample: Sample) -> list[dict[str, Any]] | None:
    turns = completion_turns(sample)
    if isinstance(sample.completion, str) and not turns[0].calls:
        return None
    return messages_for_page(prompt_turns(sample), turns)


def _config(request: TypedRequest) -> str:
    comment = "# A trainer's config takes it as reward.rewards.\n"
    return comment + dump_yaml(RootModel[Any]({"default": request.rewards}))


def _curl(request: TypedRequest, url: str, needs_key: bool) -> str:
    body = json.dumps(request.model_dump(exclude_none=True), ensure_ascii=False)
    lines = [f"curl {shlex.quote(f'{url}/score')}", "-H 'Content-Type: application/json'"]
    if needs_key:
        lines.append('-H "Authorization: Bearer $REWARDLINE_API_KEY"')
    return " \\\n  ".join([*lines, f"-d {shlex.quote(body)}"]) + "\n"


def _python(request: TypedRequest, url: str) -> str:
    values = request.model_dump(exclude_none=True)
    lines = ["from rewardline import Client", ""]
    for name, value in values.items():
        start = f"{name} = "
        lines.append(start + pformat(value, sort_dicts=False).replace("\n", "\n" + " " * len(start)))
    arguments = "samples, rewards=rewards" + (", context=context" if "context" in values else "")
    lines += ["", f"with Client({url!r}) as client:", f"    print(client.score({arguments}).scores)", ""]
    return "\n".join(lines)
