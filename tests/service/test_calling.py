import pytest

SHAPES = ["obedient", "obedient_batch", "obedient_async"]


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_samples_at_fault_lose_their_score(service, shape):
    cues = ["1", "none", "raise", "2", "invalid", "nan", "-inf", "text", "exit", "3"]
    components = service.components(shape, *cues)
    statuses = ["ok", "skipped", "error", "ok", "invalid", "error", "error", "error", "error", "ok"]
    assert [each["status"] for each in components] == statuses
    assert [each["score"] for each in components if each["score"] is not None] == [1, 2, 3]
    assert components[2]["reason"].startswith("RuntimeError: on cue (sample_rewards.py, line")


def test_details_become_json_or_an_error(service):
    odd, opaque = service.components("obedient", "odd details", "opaque details")
    assert odd["details"] == {"nan": None, "text": "\ufffd", "set": [1]}
    assert opaque["status"] == "error"


def test_a_class_takes_its_parameters_and_its_name(service):
    assert service.scores({"type": "length_penalty", "per_character": 0.5}, "four") == [-2]


def test_context_reaches_a_reward_that_asks(service):
    assert service.scores("step", "x", context={"step": 7}) == [7]


def test_async_calls_run_concurrently(service):
    assert service.scores({"type": "rendezvous", "size": 50, "timeout": 20}, *["x"] * 50) == [1] * 50


def test_a_group_reward_sees_whole_groups(service):
    rows = [("1", "a"), ("1", "b"), ("3", "a"), ("raise", "c"), ("1", "c"), ("1", None)]
    results = service.score("share_of_group", *({"completion": text, "group": group} for text, group in rows))
    assert [each["score"] for each in results[:3]] == [0.25, 1, 0.75]
    assert [each["status"] for each in results[3:]] == ["error", "error", "invalid"]


def test_a_function_of_columns_gets_them_aligned(service):
    chat = [{"role": "assistant", "content": "b", "tool_calls": []}]
    first = {"prompt": "p", "completion": "a", "answer": 1, "token_ids": [5], "info": {"level": 3}}
    one, two = service.components("columns", first, {"completion": chat}, context={"global_step": 9})
    assert one["details"] == {
        "completion": "a",
        "step": 9,
        "prompts": "p",
        "messages": [{"role": "user", "content": "p"}, {"role": "assistant", "content": "a"}],
        "completion_ids": [5],
        "answer": 1,
        "solution": 1,
        "level": 3,
    }
    assert (two["details"]["completion"], two["details"]["level"]) == (chat, None)


def test_a_missing_column_does_not_depend_on_the_batch(service):
    reward = {"type": "level", "scale": 2}
    assert service.scores(reward, {"completion": "", "info": {"level": 2}}, "") == [4, None]
    assert service.score(reward, "")[0]["status"] == "skipped"


def test_one_number_serves_a_batch_and_a_wrong_length_is_an_error(service):
    assert service.scores("constant", "a", "b") == [0.25, 0.25]
    reasons = [each["reason"] for each in service.components("short_list", "a", "b")]
    assert reasons == ["the reward returned 1 scores for 2 samples"] * 2
