"""The proxy, as the official clients see it."""

import json

import anthropic
import httpx
import openai
import pytest

from rewardline_trainer.rollout.environments.agent import proxy
from tests.trainer.rollout.agent.scripted import CALL, QUESTION, SCHEMA, TEMPLATE, TOOLS, play_to_the_end

TURNS = [f"<think>Sum them.</think>I will add.{CALL}", "<think>Done.</think>Sum: 3"]
IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}


def chat(base_url, api_key, stream):
    client, messages = openai.OpenAI(base_url=base_url, api_key=api_key), [QUESTION]

    def ask():
        request = {"model": "any", "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 1}
        if not stream:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    first = ask()
    openai.types.chat.ChatCompletion.model_validate(first.to_dict(warnings=False))
    message = first.choices[0].message
    assert (message.reasoning_content, message.content) == ("Sum them.", "I will add.")
    assert (first.choices[0].finish_reason, first.usage.completion_tokens) == (
        "tool_calls",
        len(TURNS[0]) + 1,
    )
    (call,) = message.tool_calls
    function = {"name": "add", "arguments": json.dumps(json.loads(call.function.arguments), sort_keys=True)}
    messages.append(
        {"role": "assistant", "tool_calls": [{"id": "own", "type": "function", "function": function}]}
    )
    messages.append({"role": "tool", "tool_call_id": "own", "content": "3"})
    return ask().choices[0].message.content


def responses(base_url, api_key, stream):
    client = openai.OpenAI(base_url=base_url, api_key=api_key)

    def ask(**request):
        request |= {"model": "any", "tools": [{"type": "function", "name": "add", "parameters": SCHEMA}]}
        if not stream:
            return client.responses.create(**request)
        with client.responses.stream(**request) as events:
            return events.get_final_response()

    first = ask(input=QUESTION["content"])
    openai.types.responses.Response.model_validate(first.to_dict(warnings=False))
    reasoning, _, call = first.output
    assert (reasoning.content[0].text, first.output_text) == ("Sum them.", "I will add.")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "3"}
    if stream:
        return ask(input=[result], previous_response_id=first.id).output_text
    return ask(input=[QUESTION, *first.output, result]).output_text


def messages(base_url, api_key, stream):
    client, history = anthropic.Anthropic(base_url=base_url, api_key=api_key), [QUESTION]

    def ask():
        request = {
            "model": "any",
            "max_tokens": 1,
            "system": [{"type": "text", "text": f"x-anthropic-billing-header: {len(history)}"}],
            "messages": history,
            "tools": [{"name": "add", "input_schema": SCHEMA}],
            "thinking": {"type": "adaptive"},
        }
        if not stream:
            return client.messages.create(**request)
        with client.messages.stream(**request) as events:
            return events.get_final_message()

    first = ask()
    anthropic.types.Message.model_validate(first.to_dict(warnings=False))
    thinking, text, call = first.content
    assert (thinking.thinking, text.text, first.stop_reason) == ("Sum them.", "I will add.", "tool_use")
    assert call.input == {"a": 1, "b": 2}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "3"}]}
    history.extend([{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}])
    return ask().content[-1].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [chat, responses, messages])
def test_a_conversation_with_reasoning_and_a_call_is_one_sequence_of_the_sampled_ids(agent, stream):
    def solve(base_url, api_key, **_):
        assert agent(base_url, api_key, stream) == "Sum: 3"

    played = play_to_the_end(solve, TURNS)
    (sequence,) = played.sequences
    assert sequence.endswith(
        f"\nuser\nWhat is 1 + 2?|\nassistant\n{TURNS[0]}|\ntool\n3|\nassistant\n{TURNS[1]}|"
    )
    assert played.trained == [f"{TURNS[0]}|{TURNS[1]}|"]
    assert played.player.episode.turn_lengths == [len(turn) + 1 for turn in TURNS]
    assert {(each.sampling.temperature, each.max_tokens) for each in played.requests} == {(1, 200)}

    first, last = played.sample.turns
    assert [(call.name, call.arguments, call.result) for call in first.calls] == [
        ("add", {"a": 1, "b": 2}, "3")
    ]
    assert (last.text, last.final_text, played.sample.prompt) == (TURNS[1], "Sum: 3", [QUESTION])


def test_a_turn_that_is_cut_off_or_malformed_has_no_calls():
    def solve(base_url, api_key, **_):
        create = openai.OpenAI(base_url=base_url, api_key=api_key).chat.completions.create
        choices = [create(model="any", messages=[QUESTION], tools=TOOLS).choices[0] for _ in range(2)]
        assert [(each.finish_reason, each.message.tool_calls) for each in choices] == [
            ("stop", None),
            ("length", None),
        ]
        assert choices[0].message.content == "<tool_call>{</tool_call>"

    played = play_to_the_end(solve, ["<tool_call>{</tool_call>", CALL + " and" * 99])
    assert (played.sample.finish_reason, played.player.activity.failed_calls) == ("length", 1)


def test_an_agent_that_offers_no_tools_reads_calls_itself_and_gets_no_thinking_unasked():
    def solve(base_url, api_key, **_):
        client = anthropic.Anthropic(base_url=base_url, api_key=api_key)
        (block,) = client.messages.create(model="any", max_tokens=9, messages=[QUESTION]).content
        assert block.text == f"I will add.{CALL}"

    play_to_the_end(solve, TURNS)


def test_reasoning_that_the_template_opens_is_not_the_reply():
    def solve(base_url, api_key, **_):
        create = openai.OpenAI(base_url=base_url, api_key=api_key).chat.completions.create
        replies = [create(model="any", messages=[QUESTION]).choices[0].message for _ in range(2)]
        assert [(each.reasoning_content, each.content) for each in replies] == [("Hm.", "3"), ("Hm.", "")]

    template = TEMPLATE.replace("assistant\n{% endif", "assistant\n<think>{% endif")
    assert play_to_the_end(solve, ["Hm.</think>3", "Hm."], template=template).sample.reasoning_opened


def test_a_stop_string_ends_the_turn_and_what_was_sampled_after_it_is_not_trained():
    def solve(base_url, api_key, **_):
        create = openai.OpenAI(base_url=base_url, api_key=api_key).chat.completions.create
        choice = create(model="any", messages=[QUESTION], stop=["Seen:"]).choices[0]
        assert (choice.message.content, choice.finish_reason) == ("Add.\n", "stop")
        history = [QUESTION, choice.message, {"role": "user", "content": "Seen: 3"}]
        create(model="any", messages=history, stop="Seen:")

    played = play_to_the_end(solve, ["<think>Seen: no</think>Add.\nSeen: 4", "3"])
    assert played.trained == ["<think>Seen: no</think>Add.\nSeen:3|"]
    assert played.sequences[0].endswith("Add.\nSeen:|\nuser\nSeen: 3|\nassistant\n3|")


def test_a_demand_for_a_call_or_a_schema_is_put_to_the_policy_in_words():
    def solve(base_url, api_key, **_):
        create = openai.OpenAI(base_url=base_url, api_key=api_key).chat.completions.create
        first = (
            create(model="any", messages=[QUESTION], tools=TOOLS, tool_choice="required").choices[0].message
        )
        history = [QUESTION, first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "3"}]
        form = {"type": "json_schema", "json_schema": {"name": "sum", "schema": {"type": "integer"}}}
        create(model="any", messages=history, tools=TOOLS, response_format=form)

    (sequence,) = play_to_the_end(solve, [CALL, "3"]).sequences
    assert "What is 1 + 2?\n\nCall a tool.|" in sequence
    assert 'tool\n3|\nuser\nAnswer with only JSON, in this schema: {"type":"integer"}|' in sequence


def test_a_long_context_gets_the_error_that_agents_compact_on():
    def solve(base_url, api_key, **_):
        keys = {"base_url": base_url, "api_key": api_key}
        for size in (500, 1_000_000):
            long = [{"role": "user", "content": "a" * size}]
            with pytest.raises(
                openai.BadRequestError, match="maximum context length is 399 tokens"
            ) as refusal:
                openai.OpenAI(**keys).chat.completions.create(model="any", messages=long)
            assert refusal.value.code == "context_length_exceeded"
            with pytest.raises(
                anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 399 maximum"
            ):
                anthropic.Anthropic(**keys).messages.create(model="any", max_tokens=9, messages=long)
        openai.OpenAI(**keys).responses.create(model="any", input="a")

    assert play_to_the_end(solve, ["3"], max_length=400).sample.finish_reason == "stop"


def test_requests_that_cannot_be_honoured_get_the_apis_own_final_error(monkeypatch):
    monkeypatch.setattr(proxy, "MAX_BODY_BYTES", 1 << 20)
    asked = {"messages": [QUESTION]}
    cases = [
        ("chat/completions", asked | {"n": 2}, 400, "`n` must be 1"),
        ("chat/completions", asked | {"logprobs": True}, 400, "logprobs"),
        ("chat/completions", {"messages": [IMAGE]}, 400, "only text"),
        ("chat/completions", {"messages": []}, 400, "no messages"),
        ("chat/completions", {"messages": [{"role": "critic", "content": "a"}]}, 400, "'critic'"),
        ("chat/completions", {"messages": [{"role": "user", "content": 1}]}, 400, "messages[0]"),
        ("chat/completions", asked | {"tools": [{"type": "function"}]}, 400, "`name`"),
        ("chat/completions", [], 400, "cannot be read"),
        ("chat/completions", asked | {"user": "a" * (1 << 20)}, 413, "larger than 1 MiB"),
        ("responses", {"input": "a", "tools": [{"type": "web_search"}]}, 400, "web_search"),
        ("responses", {"input": "a", "previous_response_id": "other"}, 400, "no such previous"),
        ("responses", {"input": "a", "background": True}, 400, "background"),
        ("messages", {"messages": [QUESTION, {"role": "assistant", "content": "It"}]}, 400, "prefilled"),
        ("messages", {}, 400, "messages: is required"),
        ("embeddings", {}, 404, "serves"),
    ]

    def solve(base_url, api_key, **_):
        with httpx.Client(base_url=base_url, headers={"x-api-key": api_key}) as client:
            for path, body, status, cause in cases:
                response = client.post(path, json=body)
                assert (response.status_code, response.headers["x-should-retry"]) == (status, "false"), cause
                assert cause in response.json()["error"]["message"], response.text
                assert response.json().get("type") == ("error" if path == "messages" else None)
            assert client.post("messages", content=b"{").status_code == 400
            assert client.post("messages", json=asked).is_success

    assert len(play_to_the_end(solve, ["3"]).requests) == 1


def test_only_an_episodes_own_key_is_taken():
    def solve(base_url, api_key, **_):
        assert base_url.startswith("http://127.0.0.1:") and base_url.endswith("/v1")
        for kind in (openai.OpenAI, anthropic.Anthropic):
            assert [model.id for model in kind(base_url=base_url, api_key=api_key).models.list()] == [
                "policy"
            ]
            with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
                kind(base_url=base_url, api_key="other").models.list()
        assert httpx.post(f"{base_url}/responses", json={"input": "a"}).status_code == 401
        openai.OpenAI(base_url=base_url, api_key=api_key).responses.create(model="any", input="a")

    assert len(play_to_the_end(solve, ["3"]).requests) == 1


def damaged(value):
    """Copies of a JSON value, each with one part of another type."""
    if isinstance(value, dict):
        yield from (value | {key: other} for key, part in value.items() for other in damaged(part))
    if isinstance(value, list):
        for at, part in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in damaged(part))
    yield from (None, 1, "\ud800", [[]], {})


def test_a_damaged_request_is_answered_or_refused_but_never_a_server_error():
    call = {"id": "a", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    turn = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "3"},
    ]
    items = [
        {"type": "function_call", "call_id": "a", "name": "add", "arguments": "{"},
        {"type": "function_call_output", "call_id": "a", "output": "3"},
    ]
    blocks = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "add", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "3"}]},
    ]
    bodies = {
        "chat/completions": {"messages": turn, "tools": [call], "stop": ["3"]},
        "responses": {"input": items, "stream": True},
        "messages": {"messages": blocks, "tools": [{"name": "add", "description": "Add."}]},
    }

    def solve(base_url, api_key, **_):
        with httpx.Client(base_url=base_url, headers={"x-api-key": api_key}) as client:
            for path, body in bodies.items():
                for each in damaged(body):
                    assert client.post(path, content=json.dumps(each)).status_code in (200, 400), each

    assert len(play_to_the_end(solve, ["3"] * 500, max_turns=500).requests) > 50
