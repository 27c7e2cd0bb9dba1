"""What the workbench shows of a request besides its scores: its episodes, and how to make it from elsewhere."""

import json
import shlex
from pprint import pformat
from typing import Any

from pydantic import BaseModel

from rewardline import Sample
from rewardline.internal.validation import validate, within
from rewardline.pages.conversation import messages_for_page
from rewardline.sample import completion_turns, prompt_turns, with_reasoning
from rewardline_server.api.page.settings import config_for
from rewardline_server.config import ServiceConfig
from rewardline_server.registry.catalog import Catalog


class TypedRequest(BaseModel):
    """A body of `/score`, left as it was typed so that the snippets say the same."""

    rewards: list[dict[str, Any]]
    samples: list[dict[str, Any]]
    context: dict[str, Any] | None = None


class Preview(BaseModel):
    episodes: list[list[dict[str, Any]] | None]
    """Each sample's messages, unless its completion is plain text."""
    snippets: dict[str, str]


def preview(
    request: TypedRequest, url: str, needs_key: bool, config: ServiceConfig, catalog: Catalog
) -> Preview:
    reasoning = config.reasoning.build()
    episodes = []
    for at, fields in enumerate(request.samples):
        with within(f"samples[{at}]"):
            sample = validate(Sample, fields, "field")
        episodes.append(_episode(with_reasoning(sample, reasoning)))
    url = url.rstrip("/")
    snippets = {
        "config": config_for(request.rewards, config, catalog),
        "curl": _curl(request, url, needs_key),
        "python": _python(request, url),
    }
    return Preview(episodes=episodes, snippets=snippets)


def _episode(sample: Sample) -> list[dict[str, Any]] | None:
    turns = completion_turns(sample)
    if isinstance(sample.completion, str) and not turns[0].calls:
        return None
    return messages_for_page(prompt_turns(sample), turns)


def _curl(request: TypedRequest, url: str, needs_key: bool) -> str:
    """The body goes on standard input, since Linux limits one argument to 128 KB."""
    body = json.dumps(request.model_dump(exclude_none=True), ensure_ascii=False)
    # Editors and terminals change characters such as a no-break space, and leave their escapes alone.
    body = "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in body)
    lines = [f"curl {shlex.quote(f'{url}/score')}", "-H 'Content-Type: application/json'"]
    if needs_key:
        lines.append('-H "Authorization: Bearer $REWARDLINE_API_KEY"')
    return " \\\n  ".join([*lines, "--data-binary @- <<'EOF'"]) + f"\n{body}\nEOF\n"


def _python(request: TypedRequest, url: str) -> str:
    values = request.model_dump(exclude_none=True)
    lines = ["from rewardline import Client", ""]
    for name, value in values.items():
        start = f"{name} = "
        lines.append(start + pformat(value, sort_dicts=False).replace("\n", "\n" + " " * len(start)))
    arguments = "samples, rewards=rewards" + (", context=context" if "context" in values else "")
    lines += ["", f"with Client({url!r}) as client:", f"    print(client.score({arguments}).scores)", ""]
    return "\n".join(lines)
