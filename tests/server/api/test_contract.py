import json

import pytest


def test_the_readme_request(service):
    sample = {"id": "a", "prompt": "What is 8*9?", "completion": "It is \\boxed{72}.", "answer": "72"}
    (result,) = service.score(["math", {"type": "format", "weight": 0.2}], sample)
    assert result == {
        "id": "a",
        "score": 1.0,
        "status": "ok",
        "components": {
            "math": {
                "score": 1.0,
                "weight": 1.0,
                "status": "ok",
                "reason": "equal",
                "details": {"extracted": "72", "form": "boxed"},
            },
            "format": {
                "score": 0.0,
                "weight": 0.2,
                "status": "ok",
                "reason": "no <think> block",
                "details": {},
            },
        },
    }


def test_default_rewards_and_an_empty_batch(service):
    assert service.post(samples=[{"completion": "4", "answer": 4}]).json()["results"][0]["score"] == 1
    assert service.post(samples=[]).json()["results"] == []


def test_the_last_assistant_turn_is_graded(service):
    turns = [
        {"role": "assistant", "content": "3"},
        {"role": "assistant", "content": [{"type": "text", "text": "4"}]},
        {"role": "tool", "content": "5"},
    ]
    results = service.score(
        "math", {"completion": turns, "answer": 4}, {"completion": turns[2:], "answer": 5}
    )
    assert [(each["score"], each["status"]) for each in results] == [(1, "ok"), (None, "invalid")]


@pytest.mark.parametrize(
    ("completion", "on_error", "expected"),
    [
        ("0.5", "mask", (2.0, "ok")),
        ("none", "mask", (1.0, "ok")),
        ("raise", "mask", (None, "error")),
        ("raise", "skip", (1.0, "ok")),
        ("raise", -1, (-1.0, "ok")),
        ("invalid", -1, (None, "invalid")),
        ("1e308", "mask", (None, "error")),
    ],
)
def test_how_components_add_up(service, completion, on_error, expected):
    (result,) = service.score(
        ["brevity", {"type": "obedient", "weight": 2, "on_error": on_error}], completion
    )
    assert (result["score"], result["status"]) == expected
    if completion == "raise":
        assert result["components"]["obedient"]["status"] == "error"


def test_error_outranks_invalid_and_all_skipped_is_skipped(service):
    assert service.score(["math", "obedient"], "raise")[0]["status"] == "error"
    assert service.score(["environment", "obedient"], "none")[0]["status"] == "skipped"


def test_when_routes_on_info(service):
    samples = [{"completion": "x", "info": {"data_source": source}} for source in ("a", "b", "c")]
    assert service.scores({"type": "brevity", "when": {"data_source": ["a", "b"]}}, *samples, "x") == [
        1,
        1,
        None,
        None,
    ]
    assert service.scores({"type": "brevity", "when": {"info.data_source": "c"}}, *samples) == [None, None, 1]


def test_answer_from_reads_info(service):
    there = {"completion": "4", "answer": "5", "info": {"task": {"gold": "4"}}}
    found, missing = service.components({"type": "math", "answer_from": "info.task.gold"}, there, "4")
    assert found["score"] == 1
    assert (missing["status"], missing["reason"]) == ("invalid", "the sample has no info.task.gold")


def test_a_request_builds_on_what_the_config_defines(service):
    assert service.scores("mine", "short", "too long") == [2, 0]
    assert service.scores({"type": "mine", "weight": 3, "params": {"limit": 8}}, "too long") == [3]
    assert service.scores("greeting", "hello there") == [1]


@pytest.mark.parametrize(
    ("body", "field", "message"),
    [
        ({"samples": [{"completion": "x", "anwser": 1}]}, "samples[0].anwser", "did you mean 'answer'"),
        ({"samples": [{"completion": "x"}, {}]}, "samples[1].completion", "required"),
        ({"samples": [{"completion": [{"content": "x"}]}]}, "samples[0].completion[0]", "role"),
        ({"samples": [{"completion": 5}]}, "samples[0].completion", "string"),
        ({"rewards": ["maths"]}, "rewards[0].type", "did you mean 'math'"),
        ({"rewards": [{"type": "sum", "rewards": ["math"] * 256}] * 8}, "rewards", "2048 rewards"),
        (
            {"rewards": [{"type": "json_schema", "schema": {"pattern": "a{99999999999999999999}"}}]},
            "rewards[0].schema",
            "too large",
        ),
        (
            {"rewards": [{"type": "math", "on_error": "drop"}]},
            "rewards[0].on_error",
            "must be mask, skip or a number",
        ),
        (
            {"rewards": [{"type": "math", "answer_from": "tests"}]},
            "rewards[0].answer_from",
            "such as info.tests",
        ),
        ({"rewards": []}, "rewards", "at least 1"),
        ({"rewards": ["math", "math"]}, "rewards[1]", "two components"),
        ({"rewards": [{"type": "brevity", "limt": 1}]}, "rewards[0].limt", "did you mean 'limit'"),
        ({"rewards": [{"type": "brevity", "limit": "many"}]}, "rewards[0].limit", "integer"),
        ({"rewards": [{"type": "brevity", "limit": 1, "params": {"limit": 2}}]}, "rewards[0]", "both"),
        ({"rewards": [{"type": "contains", "word": "/etc/passwd"}]}, "rewards[0].word", "config"),
        ({"rewards": [{"type": "mine", "timeout": 21}]}, "rewards[0].timeout", "lower"),
        ({"rewards": [{"type": "math", "weight": float("nan")}]}, "rewards[0].weight", "finite"),
    ],
)
def test_a_malformed_request_is_a_422_that_names_the_field(service, body, field, message):
    response = service.http.post("/score", content=json.dumps({"samples": []} | body))
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["field"]) == (422, "invalid_request", field)
    assert message in error["message"]


@pytest.mark.parametrize(
    ("content", "status"),
    [
        pytest.param(b"{", 400, id="cut short"),
        pytest.param(b"\xff\xfe\x00", 400, id="not text"),
        pytest.param(b"[" * 100_000, 400, id="deep"),
        pytest.param(b"[]", 422, id="not an object"),
        pytest.param(b" " * (17 << 20), 413, id="large"),
        pytest.param(json.dumps({"samples": [{"completion": ""}] * 20_001}), 413, id="many"),
    ],
)
def test_an_unusable_body_gets_the_same_error_shape(service, content, status):
    response = service.http.post("/score", content=content)
    assert (response.status_code, set(response.json()["error"])) == (status, {"code", "message", "field"})


def test_any_completion_gets_a_result(service):
    samples = [
        {"id": "\ud800", "completion": text, "answer": "4"} for text in ("\ud83d 4", "\x00 4", "😀 4", "")
    ]
    results = service.http.post("/score", content=json.dumps({"samples": samples})).json()["results"]
    assert [(each["id"], each["score"]) for each in results] == [("\ufffd", 1)] * 3 + [("\ufffd", 0)]


def test_the_fingerprint_follows_the_specification(service):
    def fingerprint(*rewards):
        return service.post(samples=[], rewards=rewards).json()["fingerprint"]

    assert fingerprint("math") == fingerprint({"type": "math", "weight": 1})
    changes = [{}, {"weight": 2}, {"rounding": True}, {"timeout": 1}, {"on_error": 0}, {"when": {"a": 1}}]
    assert len({fingerprint({"type": "math", **change}) for change in changes}) == len(changes)
    assert service.post(samples=[], rewards=["math"], fingerprint=fingerprint("math")).status_code == 200
    assert service.post(samples=[], rewards=["format"], fingerprint=fingerprint("math")).status_code == 409


def test_rewards_are_listed_with_their_parameters(service):
    listed = {each.name: each for each in service.client.rewards()}
    assert (listed["brevity"].description, listed["brevity"].defaults) == ("Short is good.", {"limit": 100})
    assert listed["brevity"].parameters["limit"]["type"] == "integer"
    assert (listed["mine"].type, listed["mine"].defaults) == ("brevity", {"limit": 5})
    assert listed["greeting"].defaults == {}  # a plug-in's text could be a secret
    assert listed["math"].defaults["rounding"] is False


def test_the_openapi_examples_work(service):
    document = service.http.get("/openapi.json").json()
    examples = document["paths"]["/score"]["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert [service.post(**each["value"]).json()["results"][0]["score"] for each in examples.values()] == [
        1,
        1.5,
    ]
    assert {"ScoreRequest", "Sample", "ScoreResponse"} <= document["components"]["schemas"].keys()
    (scheme,) = document["paths"]["/score"]["post"]["security"][0]
    assert document["components"]["securitySchemes"][scheme]["scheme"] == "bearer"


def test_the_other_routes(service):
    service.score("exact_match", "x")
    assert [service.http.get(path).status_code for path in ("/health", "/ready", "/docs")] == [200] * 3
    assert 'components_total{reward="exact_match",status="invalid"}' in service.http.get("/metrics").text
    assert service.http.get("/nowhere").json()["error"]["code"] == "not_found"
