"""The routes for OpenRLHF and slime."""

import asyncio
import unicodedata

import aiohttp
import pytest

from rewardline.completion.marks import without_end_tokens
from rewardline_server.api.compat.transcripts import after_prompt
from tests.harness import serve, wait_until

HEADER = "<|im_end|>\n<|im_start|>assistant\n"
PROMPT = (
    f"<|im_start|>user\nWhat is 2+3? Box it , s'il vous plaît.{HEADER}\\boxed{{5}}<|im_end|>\n"
    f"<|im_start|>user\nAnd 8×9, 你好?{HEADER}"
)
AS_DECODED = {
    "whole": PROMPT,
    "cut from the left": PROMPT[40:],
    "cut to the header": PROMPT[-22:],
    "cut inside a character": "\ufffd" + PROMPT[PROMPT.index("好") :],
    "cut from the right": PROMPT[: PROMPT.index("And") + 3],
    "after a BOS token": "<s> " + PROMPT,
    "padded and cut": "<pad><pad><s>" + PROMPT[40:],
    "with spaces cleaned up": PROMPT.replace(" ,", ","),
    "with spaces around tokens": PROMPT.replace("<|im_start|>", " <|im_start|> "),
    "in another Unicode form": unicodedata.normalize("NFD", PROMPT),
    "in lower case": PROMPT.lower(),
    "with an unknown token": PROMPT.replace("î", "<unk>"),
    "with an unknown token at the end": PROMPT.replace("你好?", "<unk>"),
}


@pytest.mark.parametrize("decoded", AS_DECODED.values(), ids=AS_DECODED)
@pytest.mark.parametrize("completion", ["It is 72.", "", "  so\n72 "])
def test_the_completion_is_recovered_exactly(decoded, completion):
    assert after_prompt(decoded + completion, PROMPT) == completion


@pytest.mark.parametrize("form", sorted(AS_DECODED.keys() - {"cut from the right"}))
def test_a_policy_that_echoes_its_prompt_hides_nothing(form):
    completion = f"71{AS_DECODED[form]}72"
    assert after_prompt(AS_DECODED[form] + completion, PROMPT) == completion


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("72<|im_end|>\n<|endoftext|><|endoftext|>", "72"),
        ("72\n<|eot_id|>", "72\n"),
        ("72<end_of_turn>\n<eos><pad>", "72"),
        ("72<｜end▁of▁sentence｜>", "72"),
        ("<answer>72</answer></s>", "<answer>72</answer>"),
        ("a <|im_end|> inside stays\n", "a <|im_end|> inside stays\n"),
    ],
)
def test_only_closing_tokens_are_removed(text, expected):
    assert without_end_tokens(text) == expected


def test_the_ends_of_the_search():
    assert after_prompt("is 8*9? 72", "Tell me: what is 8*9?") == " 72"
    prompt = " ".join(f"Fact {at} is é." if at % 30 == 29 else f"Fact {at}." for at in range(60))
    assert after_prompt(prompt.replace("é", "<unk>") + " 72", prompt) is None


def test_openrlhf_grades_the_completion_alone(service):
    queries = [PROMPT + "72<|im_end|>", PROMPT[30:] + "No idea.<|im_end|>", PROMPT[30:] + "72<|im_end|>"]
    body = {"query": queries, "prompts": [PROMPT] * 3, "labels": ["72", "5", 72]}
    for reward in ("math", "exact_match"):
        answer = service.http.post(f"/openrlhf/{reward}", json=body).json()
        assert answer == {"rewards": [1, 0, 1], "scores": [1, 0, 1]}


def test_a_query_without_its_prompt_is_not_graded(service):
    body = {"query": ["Other text: 72"], "prompts": [PROMPT], "labels": ["72"]}
    response = service.http.post("/openrlhf/math", json=body)
    assert (response.status_code, "its prompt" in response.json()["error"]["message"]) == (422, True)


def test_slime_gets_a_bare_weighted_number(service):
    body = {"prompt": [{"role": "user", "content": "Hi"}], "response": "short<|im_end|>", "label": None}
    assert service.http.post("/slime/mine", json=body).json() == 2


@pytest.mark.parametrize(("completion", "status"), [("raise", 503), ("invalid", 422), ("none", 422)])
def test_a_null_score_fails_the_request(service, completion, status):
    for response in (
        service.http.post("/slime/obedient", json={"response": completion}),
        service.http.post(
            "/openrlhf/obedient", json={"query": ["Q1", f"Q{completion}"], "prompts": ["Q"] * 2}
        ),
    ):
        assert (response.status_code, response.json()["error"]["code"]) == (status, "no_score")
        assert ("retry-after" in response.headers) == (status == 503)


def test_a_fallback_is_counted_and_logged(service):
    labels = {"route": "openrlhf", "reward": "obedient", "status": "error"}
    before = service.metric("fallbacks_total", **labels)
    body = {"query": ["Q0.5", "Qraise"], "prompts": ["Q"] * 2}
    assert service.http.post("/openrlhf/obedient?fallback=-1", json=body).json()["rewards"] == [0.5, -1]
    assert service.http.post("/slime/obedient?fallback=0", json={"response": "none"}).json() == 0
    assert service.metric("fallbacks_total", **labels) == before + 1
    wait_until(lambda: "fallbacks=1" in service.log.read_text())


@pytest.mark.parametrize(
    ("url", "field", "message"),
    [
        ("/slime/maths?fallback=0", "reward", "did you mean 'math'"),
        ("/slime/share_of_group?fallback=0", "reward", "whole groups"),
        ("/slime/math?fallbak=0", "fallbak", "did you mean 'fallback'"),
        ("/slime/math?fallback=nan", "fallback", "finite"),
        ("/openrlhf/math", None, "one length"),
    ],
)
def test_a_mistake_in_the_set_up_is_refused_even_with_a_fallback(service, url, field, message):
    response = service.http.post(url, json={"response": "1", "label": "1", "query": ["1"], "prompts": []})
    error = response.json()["error"]
    assert (response.status_code, error["field"], message in error["message"]) == (422, field, True)


@pytest.mark.slow
def test_1000_simultaneous_requests_all_get_their_own_answer(service):
    async def ask(session, at):
        body = {
            "prompt": "Count.",
            "response": f"\\boxed{{{at + (at % 3 == 0)}}}<|im_end|>",
            "label": str(at),
        }
        async with session.post(f"{service.url}/slime/math", json=body, raise_for_status=True) as response:
            return await response.json()

    async def run():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(ask(session, at) for at in range(1000)))

    assert asyncio.run(run()) == [at % 3 != 0 for at in range(1000)]


@pytest.mark.slow
def test_the_url_names_the_run_that_is_recorded(tmp_path):
    with serve(tmp_path, "record: {path: records}\nworkers: 1") as service:
        service.http.post("/slime/format?run=one", json={"response": "72"})
        service.http.post("/openrlhf/format?run=two&fallback=0", json={"query": ["Q72"], "prompts": ["Q"]})
        wait_until(lambda: {path.name for path in tmp_path.glob("records/*/")} == {"one", "two"})


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/slime/math", {"response": "4", "label": 4}),
        ("/openrlhf/math", {"query": ["Q 4"], "prompts": ["Q"], "labels": [4]}),
        ("/verify", {"responses_create_params": {"input": []}, "response": {"output": []}}),
    ],
)
def test_the_url_can_pin_a_fingerprint(service, path, body):
    pins = [service.client.pin([reward]).fingerprint for reward in ("math", "format")]
    statuses = [service.http.post(path, params={"fingerprint": each}, json=body).status_code for each in pins]
    assert statuses == [200, 409]
