"""A policy that writes what a test says, behind the real proxy, so that each case can be provoked."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import transformers
from anyio.from_thread import start_blocking_portal
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from rewardline.data.columns import Columns
from rewardline.data.layouts import recognise
from rewardline_trainer.config import DataSource
from rewardline_trainer.environment_config import AgentConfig
from rewardline_trainer.generation.interface import Completion, Sampling
from rewardline_trainer.rollout.environments.agent.environment import AgentEnvironment
from rewardline_trainer.rollout.episode import Episode
from rewardline_trainer.rollout.play import Player
from rewardline_trainer.rollout.prompts import Prompt
from rewardline_trainer.rollout.template import ChatTemplate, Rendered

# Like Qwen3's, it drops the reasoning of earlier turns.
TEMPLATE = (
    "{% for tool in tools or [] %}Tool: {{ tool.function | tojson }}\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CALL = '<tool_call>{"name":"add",  "arguments":{"b":2,"a":1}}</tool_call>'
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
QUESTION = {"role": "user", "content": "What is 1 + 2?"}

current: Any = None


def solve(**row):
    return current(**row)


def _tokenizer():
    """One token for each byte, and one for `Sum`, which the policy spells letter by letter instead."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<|im_end|>")
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    tokenizer.add_tokens(["Sum"])
    return tokenizer


def spell(tokenizer, text):
    return [token for letter in text for token in tokenizer.encode(letter, add_special_tokens=False)]


@dataclass
class Played:
    player: Player
    requests: list = field(default_factory=list)

    @property
    def sample(self):
        return self.player.sample("group")

    @property
    def sequences(self):
        return [self.decode(sequence.token_ids) for sequence in self.player.episode.sequences]

    @property
    def trained(self):
        return [self.decode(sequence.sampled_ids) for sequence in self.player.episode.sequences]

    def decode(self, ids):
        return (
            self.player.template.tokenizer.decode(ids).replace("<|im_end|>", "|").replace("<|im_start|>", "")
        )


def play(
    agent, turns, *, template=TEMPLATE, seconds=0, record=None, source=None, max_length=4000, **settings
):
    """One episode of a function or a command. `turns` are what the policy writes, or errors that it raises."""
    global current
    tokenizer = _tokenizer()
    tokenizer.chat_template = template
    stop_ids = frozenset([tokenizer.eos_token_id])

    async def generate(request):
        played.requests.append(request)
        await asyncio.sleep(seconds)
        if isinstance(turn := turns[request.turn], Exception):
            raise turn
        ids = [*spell(tokenizer, turn), *stop_ids][: request.max_tokens]
        return Completion(ids, [-1.0] * len(ids), "stop" if ids[-1] in stop_ids else "length")

    current = agent
    program = {"command": agent} if isinstance(agent, list) else {"run": f"{__name__}:solve"}
    config = AgentConfig(type="agent", **program | settings)
    record = record or {"prompt": QUESTION["content"], "answer": "3"}
    source = DataSource(path="rows", **source or {})
    sample = Columns(source.columns, "prompt").to_sample(record, recognise(record))
    prompt = Prompt(sample, Rendered([]), source, 0, record)
    sampling = Sampling(1, 200, 1.0, stop_ids, 0)
    chat_template = ChatTemplate(tokenizer, stop_ids, {})
    played = Played(Player(prompt, 0, sampling, Episode(0), chat_template, generate, max_length))
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        portal.call(played.player.play, AgentEnvironment(config, portal, stack), config, 0)
    return played


def play_to_the_end(agent, turns, **options):
    """`play`, for an agent whose own assertions must hold."""
    played = play(agent, turns, **options)
    assert played.player.failure is None, played.player.failure
    assert "agent_error" not in played.sample.info, played.sample.info["agent_error"]
    return played
