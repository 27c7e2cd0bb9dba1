"""A policy cannot escape a low score: on a sound task, every built-in gives every completion a number."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rewardline.completion import marks
from rewardline.completion.text_calls import CLOSERS
from tests.episodes import TOOLS
from tests.harness import serve

pytestmark = pytest.mark.slow

SCHEMA = {
    "properties": {"n": {"multipleOf": 0.1}, "s": {"pattern": "^a"}, "l": {"uniqueItems": True}},
    "additionalProperties": {"$ref": "#"},
}
INSTRUCTIONS = ["detectable_format:json_format", "change_case:english_lowercase", "detectable_format:title"]
SOUND_TASKS = [
    ("math", r"\frac{\sqrt{2}}{3}"),
    ("cosine_length", "4"),
    ("exact_match", "Paris"),
    ("f1", "Paris"),
    ("multiple_choice", "B"),
    ("regex", "a+"),
    ("json_schema", SCHEMA),
    ("ifeval", {"instruction_id_list": INSTRUCTIONS}),
    ("code", ["assert f(1) == 2"]),
    ("tool_call", []),
    ({"type": "tool_call", "scope": "episode"}, [{"tide": {"port": ["Cork"], "days": ["", 2]}}]),
    ({"type": "tool_call", "fraction": True}, {"name": "tide", "arguments": {"port": "Cork"}}),
    *(({"type": "tool_use", "count": count}, None) for count in ("calls", "invalid", "repeated")),
    *((name, None) for name in ("format", "length", "repetition", "reasoning_steps", "environment")),
]
NEED_A_MODEL = {"judge", "reward_model", "similarity"}
COMPOSITES = {"sum", "min", "max", "scale", "clip", "gate", "fallback"}

MARKS = [
    mark for pair in (*marks.REASONING_PAIRS, *marks.RESULT_PAIRS, *CLOSERS.items()) for mark in pair if mark
]
SYMBOLS = r"""<|channel|> <|message|> analysis assistantfinal to=functions.tide <|end|> <|im_end|> <answer> </answer>
\boxed{ \frac \sqrt ^ _ ! { } [ ] ( ) , : = " ' ``` ```json ```python Answer: B 0 1e999 -1 tide port <|"|> call:tide
<arg_key> </arg_key> <arg_value> </arg_value> <parameter=port> </parameter> [ARGS] 北 İ""".split()
VALUES = [
    *(
        "null",
        "true",
        "1e999",
        "NaN",
        '"Cork"',
        '"\\ud800"',
        '"\\u0000"',
        "[]",
        "{}",
        "[[1], [1.0], {}]",
        "1j",
        "...",
    ),
    *("9" * 400, "9" * 5000, "0x" + "f" * 5000, "{[]: 1}", '{"\\ud800": 1}', "9^{9^{9^9}}", "10000!!"),
    *("[" * depth + "]" * depth for depth in (90, 300, 900, 5000)),
    *('{"a":' * depth + "{}" + "}" * depth for depth in (90, 300, 900)),
]
FRAMES = [
    *("%s", r"\boxed{%s}", '{"n": %s}', '{"l": [%s, 1]}', "def f(x):\n    return %s", "[tide(port=%s)]"),
    '<tool_call>{"name": "tide", "arguments": {"days": %s}}</tool_call>',
    '<tool_call>{"name": %s, "arguments": {}}</tool_call>',
    '<tool_call>{"name": "tide", "arguments": %s}</tool_call>',
    "<tool_call><function=tide><parameter=days>%s</parameter></function></tool_call>",
    "<|tool_call>call:tide{days:%s}<tool_call|>",
]


def completions(count):
    """What a policy can write: any text, and any text as a call's name and arguments."""
    draw = random.Random(0)

    def text():
        if draw.random() < 0.5:
            return draw.choice(FRAMES) % draw.choice(VALUES)
        pools = draw.choices([MARKS, SYMBOLS, SYMBOLS, [" ", "\n", "\0", "\u200b"]], k=draw.randrange(12))
        return "".join(map(draw.choice, pools))

    def turn():
        calls = [{"function": {"name": draw.choice(["tide", text()]), "arguments": text()}}]
        return {"role": "assistant", "content": text(), "tool_calls": draw.choice([None, calls])}

    for _ in range(count):
        yield text() if draw.random() < 0.7 else [turn(), {"role": "tool", "content": text()}, turn()]


def assert_all_are_scored(service, reward, answer, count):
    task = {"prompt": "a b", "answer": answer, "num_tokens": 9, "info": {"tools": TOOLS, "total_reward": 1}}
    samples = [task | {"completion": completion} for completion in completions(count)]
    for sample, component in zip(samples, service.components(reward, *samples), strict=True):
        assert component["score"] is not None, (component, str(sample["completion"])[:500])


def name_of(reward):
    return reward if isinstance(reward, str) else reward["type"]


@pytest.mark.parametrize(("reward", "answer"), SOUND_TASKS, ids=[name_of(each) for each, _ in SOUND_TASKS])
def test_rewards_that_need_no_model(service, reward, answer):
    assert_all_are_scored(service, reward, answer, count=100 if reward == "code" else 600)


class AgreeableJudge(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        choice = {"message": {"content": "Score: 1"}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


def test_rewards_that_need_a_model_and_that_none_is_left_out(tmp_path):
    from tests.server.models.decoders import save_decoder  # imports torch

    with ThreadingHTTPServer(("127.0.0.1", 0), AgreeableJudge) as judge:
        threading.Thread(target=judge.serve_forever, daemon=True).start()
        model = {"model": str(save_decoder(tmp_path / "model")), "device": "cpu", "max_length": 64}
        rewards = {
            "judge": {"url": f"http://127.0.0.1:{judge.server_port}/v1", "model": "m"},
            "reward_model": model,
            "similarity": model,
        }
        with serve(tmp_path, json.dumps({"rewards": rewards})) as service:
            offered = {each["type"] for each in service.http.get("/rewards").json()["rewards"]}
            assert offered - COMPOSITES == {name_of(reward) for reward, _ in SOUND_TASKS} | NEED_A_MODEL
            for reward in NEED_A_MODEL:
                assert_all_are_scored(service, reward, "a b", count=100)
        judge.shutdown()
