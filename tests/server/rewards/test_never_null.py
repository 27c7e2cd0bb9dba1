"""A policy cannot escape a low score: on a sound task no completion gets `null`, and none gains at a limit."""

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
    ("sql", {"query": "select n from t", "setup": "create table t (n); insert into t values (1)"}),
    ("reasoning_gym", "4"),
    ("tool_call", []),
    ({"type": "tool_call", "scope": "episode"}, [{"tide": {"port": ["Cork"], "days": ["", 2]}}]),
    ({"type": "tool_call", "fraction": True}, {"name": "tide", "arguments": {"port": "Cork"}}),
    *(({"type": "tool_use", "count": count}, None) for count in ("calls", "invalid", "repeated")),
    *((name, None) for name in ("format", "length", "repetition", "reasoning_steps", "environment")),
]
INFO = {"tools": TOOLS, "total_reward": 1, "metadata": {"source_dataset": "basic_arithmetic"}}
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
    task = {"prompt": "a b", "answer": answer, "num_tokens": 9, "info": INFO}
    samples = [task | {"completion": completion} for completion in completions(count)]
    for sample, component in zip(samples, service.components(reward, *samples), strict=True):
        assert component["score"] is not None, (component, str(sample["completion"])[:500])


def name_of(reward):
    return reward if isinstance(reward, str) else reward["type"]


@pytest.mark.parametrize(("reward", "answer"), SOUND_TASKS, ids=[name_of(each) for each, _ in SOUND_TASKS])
def test_rewards_that_need_no_model(service, reward, answer):
    assert_all_are_scored(service, reward, answer, count=100 if reward == "code" else 600)


def random_reward(draw, name, leaves, depth):
    spec = {"name": name, "weight": draw.choice([1, -1, 0.3, -2])}
    if depth == 0 or draw.random() < 0.25:
        return spec | draw.choice(leaves)
    threshold = {"threshold": draw.choice([-0.5, 0, 0.5])}
    params = {
        "scale": {"factor": draw.choice([2, -0.7]), "offset": 1},
        "clip": {"low": -0.5, "high": 0.5},
        "gate": threshold | {"otherwise": draw.choice([-3, 0, 3])},
        "fallback": threshold,
    }
    kind = draw.choice(sorted(COMPOSITES))
    parts = [random_reward(draw, f"part{index}", leaves, depth - 1) for index in range(draw.randint(2, 3))]
    return spec | params.get(kind, {}) | {"type": kind, "rewards": parts}


def test_no_completion_gets_null_or_gains_by_being_cut_off(service):
    draw, leaves = random.Random(0), []
    info = dict(INFO)
    for index, (reward, answer) in enumerate(SOUND_TASKS):
        if name_of(reward) != "code":  # too slow, and no different here
            info[f"answer{index}"] = answer
            spec = {"type": reward} if isinstance(reward, str) else reward
            leaves.append(spec | {"answer_from": f"info.answer{index}"})
    texts = [
        "aaa",
        "Paris",
        "The answer is B.",
        r"\boxed{4}",
        "{}",
        "<<a>> the rain is here",
        *completions(10),
    ]
    task = {"prompt": "a b", "num_tokens": 9, "info": info}
    finished = [task | {"completion": text} for text in texts]
    cut_off = [sample | {"finish_reason": "length"} for sample in finished]
    lowered = 0
    for _ in range(25):
        rewards = [random_reward(draw, name, leaves, depth=2) for name in "ab"]
        if draw.random() < 0.3:
            rewards[0]["options"] = {"turns": draw.choice(["sum", "mean"])}
        scores = service.scores(rewards, *finished, *cut_off)
        assert None not in scores, rewards
        for text, whole, cut in zip(texts, scores, scores[len(texts) :], strict=False):
            assert cut <= whole + 1e-9, (text, rewards)
            lowered += cut < whole
    assert lowered > 5


def test_under_any_weights_and_composites_a_limit_is_no_better_than_any_real_score(service):
    """`environment` gives the real score here, and in its place `f1` is anywhere from 0 to 1 at the token limit."""
    draw = random.Random(1)
    undecided = {"type": "f1"}
    known = [{"type": "environment", "field": field} for field in ("x", "y")]
    real = [{"completion": "", "info": {"x": 0.6, "y": -1, "real": value}} for value in (0, 0.01, 0.51, 1)]
    limited = real[0] | {"completion": "owl", "answer": "owl", "finish_reason": "length"}
    stand_in = json.dumps({"type": "environment", "field": "real"})[1:-1]
    for _ in range(100):
        rewards = [random_reward(draw, "total", [undecided, *known], depth=2)]
        with_real = json.loads(json.dumps(rewards).replace(json.dumps(undecided)[1:-1], stand_in))
        [at_limit] = service.scores(rewards, limited)
        assert at_limit <= min(service.scores(with_real, *real)) + 1e-9, rewards


def test_a_penalty_is_not_escaped_by_outlasting_its_time_limit(service):
    penalty = {"type": "regex", "pattern": r"(.{20,})\1{3,}", "weight": -1, "timeout": 0.3}
    loop, numbers = "I will say this once again. " * 5, " ".join(map(str, range(9000)))
    cut_off = {"completion": loop, "finish_reason": "length"}
    assert service.scores(penalty, "Once.", loop, numbers + loop, cut_off) == [0, -1, -1, -1]

    tools = [{"name": "f", "parameters": {"properties": {"s": {"pattern": "^(a+)+$"}}}}]
    invalid = '<tool_call>{"name": "g"}</tool_call>' * 500
    slow = json.dumps({"name": "f", "arguments": {"s": "a" * 50 + "!"}})
    samples = [
        {"completion": text, "info": {"tools": tools}}
        for text in (invalid, f"{invalid}<tool_call>{slow}</tool_call>")
    ]
    counted, at_limit = service.scores({"type": "tool_use", "count": "invalid", "timeout": 0.3}, *samples)
    assert (counted, at_limit < -501) == (-500, True)


def test_very_many_turns_keep_their_penalties(service):
    turn = {"role": "assistant", "content": 'Sorry. <tool_call>{"name": "g"}</tool_call>'}
    episode = {"completion": [turn, {"role": "user", "content": "Go on."}] * 10_001}
    by_turn = {"options": {"turns": "sum"}}
    [result] = service.score({"type": "regex", "pattern": "Sorry", "weight": -1} | by_turn, episode)
    assert (result["score"], result["turns"]) == (-10_001, [-1] * 10_001)
    [score] = service.scores({"type": "scale", "factor": 2, "rewards": ["tool_use"]} | by_turn, episode)
    assert score <= -2 * sum(range(10_002))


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
