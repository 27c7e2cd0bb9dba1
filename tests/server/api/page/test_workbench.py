"""The workbench at `/`, in a real browser."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rewardline.internal.config import parse_yaml
from rewardline_server.api.page.document import ASSETS
from rewardline_server.config import ServiceConfig
from tests.browser import PHONE, overflows
from tests.harness import serve

pytestmark = pytest.mark.slow

FIBONACCI = """def f(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a"""


@pytest.fixture
def bench(page, service):
    page.goto(service.url)
    expect(page.locator(".reward")).to_be_visible()
    return page


def field(within, name):
    return within.get_by_label(name, exact=True)


def choose(within, reward):
    field(within, "Reward").first.select_option(reward)


def type_json(page, name, text):
    page.locator(f".field.{name.lower()}").get_by_label("Read as JSON").check()
    field(page, name).fill(text)


def score(page, expected):
    page.click("#score")
    expect(page.locator(".total")).to_have_text(expected)


def problem_beside(within, name):
    return field(within, name).locator("xpath=following-sibling::p[@class='problem']")


def test_it_explains_a_score_and_keeps_users_text_as_text(page, service):
    requested, logged = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: logged.append(message.text))
    page.goto(service.url)
    score(page, "1")
    expect(page.locator(".reason")).to_have_text("equal")
    expect(page.locator("#figures")).to_contain_text("math")
    expect(page.locator("#state")).to_have_text("ready")

    markup = "<img src=x onerror=alert(1)></textarea><script>alert(1)</script>"
    choose(page, "obedient")
    field(page, "Completion").fill(markup)
    score(page, "null")
    expect(page.locator(".reason")).to_contain_text(markup)  # the reward's error quotes it
    choose(page, "exact_match")
    call = {"id": "1", "function": {"name": markup, "arguments": markup}}
    episode = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": markup}]
    type_json(page, "Completion", json.dumps([*episode, {"role": "assistant", "content": markup}]))
    score(page, "0")
    expect(page.locator(".details")).to_contain_text(markup)
    expect(page.locator(".returned")).to_contain_text(markup)
    assert page.locator("main img, main script").count() == 0
    assert (logged, [url for url in requested if not url.startswith(service.url)]) == ([], [])


def test_what_is_typed_reaches_the_service_as_typed(bench):
    choose(bench, "code")
    field(bench, "Completion").fill(FIBONACCI)
    type_json(bench, "Answer", '{"fn_name":"f","inputs":[[90]],"outputs":[2880067194370816120]}')
    score(bench, "1")

    exact = '{"global_step": 1, "n": 9007199254740993, "x": 2.0}'
    choose(bench, "json_schema")
    bench.get_by_text("More settings").click()
    bench.get_by_text("Other fields").click()
    for name in ("schema", "when", "info", "context"):
        field(bench, name).fill(exact)
    field(bench, "Weight").fill("2.0")
    with bench.expect_request("**/score") as sent:
        score(bench, "0")
    assert sent.value.post_data.count(exact) == 4
    assert '"weight": 2.0' in sent.value.post_data
    assert sent.value.headers["x-rewardline-record"] == "no"

    choose(bench, "columns")  # its details hold the sample's `info`
    score(bench, "2")
    assert {"9007199254740993", "2.0"} <= set(bench.locator(".details dd").all_inner_texts())


def test_one_failure_among_twenty_tests_comes_first(bench):
    choose(bench, "code")
    field(bench, "fraction").check()
    field(bench, "Completion").fill("def f(n):\n    return n // (n != 16)")
    type_json(bench, "Answer", json.dumps([f"assert f({n}) == {n}" for n in range(20)]))
    score(bench, "0.95")
    rows = bench.locator(".tests tr")
    expect(rows).to_have_count(20)
    number, verdict, text = rows.first.locator("td").all_inner_texts()
    assert (number, verdict) == ("17", "exception")
    assert "assert f(16) == 16" in text
    assert "ZeroDivisionError" in text
    assert rows.last.locator("td").all_inner_texts() == ["20", "passed", "assert f(19) == 19"]


def test_weighted_rewards_can_be_copied_as_config_curl_and_python(bench):
    field(bench, "Completion").fill("It's $(72) or `72`, so \\boxed{72}")
    bench.get_by_text("Add a reward").click()
    second = bench.locator(".reward").nth(1)
    choose(second, "regex")
    field(second, "Weight").fill(".25")
    field(second, "pattern").fill(r"IT'S \$")
    field(second, "ignore_case").check()
    score(bench, "1.25")

    def snippet(name):
        bench.get_by_role("button", name=name, exact=True).click()
        return bench.inner_text("#snippet")

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert json.loads(output("sh", "-c", snippet("curl")))["results"][0]["score"] == 1.25
    assert output(sys.executable, "-c", snippet("Python")) == "[1.25]\n"
    _, regex = ServiceConfig.model_validate(parse_yaml(config := snippet("Config"))).default
    assert (regex.weight, regex.params) == (0.25, {"pattern": r"IT'S \$", "ignore_case": True})
    bench.context.grant_permissions(["clipboard-read"])
    bench.click("#copy")
    assert bench.evaluate("navigator.clipboard.readText()").strip() == config.strip()


def copied(page, name):
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name=name, exact=True).click()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_copy_is_the_present_draft_to_the_letter(bench, tmp_path):
    choose(bench, "regex")
    field(bench, "pattern").fill("a\xa0b")
    score(bench, "0")
    field(bench, "Completion").fill("x" * 200_000 + "a\xa0b\nEOF\n")
    (tmp_path / "request.sh").write_text(copied(bench, "curl"))
    reply = subprocess.run(["sh", tmp_path / "request.sh"], capture_output=True, check=True).stdout
    assert json.loads(reply)["results"][0]["score"] == 1
    assert parse_yaml(copied(bench, "Config"))["default"][0]["pattern"] == "a\xa0b"
    field(bench, "Weight").fill("heavy")
    bench.click("#copy")
    expect(bench.locator("#copy")).to_have_text("Not copied")


CONFIGURED = """
plugins: [own.py]
workers: 1
reasoning: {marks: [["<hm>", "</hm>"]]}
rewards:
  small: {type: contains, word: "72", weight: 0.1, on_error: skip, options: {turns: mean}, when: {kind: sum}}
  both: {type: sum, rewards: [math, small]}
  unused: {type: judge, model: m, url: "http://me:sesame@127.0.0.1:9/v1"}
default:
  - {type: math, weight: 2, on_error: -1, options: {reasoning: not_opened}}
  - {type: contains, word: answer, weight: 0.5}
  - {type: max, rewards: [both, {type: regex, pattern: "^x"}]}
  - small
"""


def test_the_page_follows_the_services_config_and_so_does_its_copy(page, tmp_path):
    (tmp_path / "own.py").write_text((Path(__file__).parents[3] / "sample_rewards.py").read_text())
    sample = {"completion": "The answer is 72.<hm>71", "answer": "72", "info": {"kind": "sum"}}
    with serve(tmp_path, CONFIGURED) as service:
        page.goto(service.url)
        small = page.locator("#rewards > div > .reward").nth(3)
        small.get_by_text("More settings").click()
        shown = [field(small, name).get_attribute("placeholder") for name in ("Weight", "on_error", "when")]
        assert shown == ["0.1", "skip", '{"kind": "sum"}']
        expect(field(small, "turns").locator("option:checked")).to_have_text("mean")
        page.get_by_text("Other fields").click()
        field(page, "info").fill(json.dumps(sample["info"]))
        score(page, "3.7")
        config = copied(page, "Config")
        expected = service.post(samples=[sample]).json()
        secret = service.http.post("/preview?url=x", json={"rewards": [{"type": "unused"}], "samples": []})
        assert "sesame" not in secret.text and "***@127.0.0.1" in secret.text
    (tmp_path / "elsewhere").mkdir()
    with serve(tmp_path / "elsewhere", config) as copy:
        given = copy.post(samples=[sample]).json()
    assert (given["results"], given["fingerprint"]) == (expected["results"], expected["fingerprint"])


def test_a_pasted_episode_is_recognised(bench):
    call = {"id": "1", "function": {"name": "search", "arguments": "{}"}}
    episode = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": r"\boxed{72}"},
        {"role": "assistant", "content": "I give up."},
    ]
    field(bench, "Completion").fill(json.dumps(episode))
    score(bench, "0")
    expect(bench.locator(".turn")).to_have_count(2)
    field(bench, "Completion").fill(repr(episode))
    bench.click("#score")
    expect(problem_beside(bench, "Completion")).to_contain_text("not valid JSON")
    field(bench, "Completion").fill("It is 72.")
    score(bench, "1")


def test_a_wrong_query_shows_where_its_rows_differ(bench):
    choose(bench, "sql")
    bench.get_by_text("Load an example").click()
    field(bench, "Completion").fill("SELECT name FROM people WHERE age < 40")
    score(bench, "0")
    expect(bench.locator(".component .row-differences td")).to_contain_text(["Sam", "Max"])


def test_each_example_works(bench):
    offered = field(bench, "Reward").locator("option").all_inner_texts()
    examples = parse_yaml((ASSETS / "examples.yaml").read_text())
    assert examples.keys() - set(offered) == {"judge", "reward_model", "similarity", "an episode"}
    for name in examples.keys() & set(offered):
        choose(bench, name)
        bench.get_by_text("Load an example").first.click()
        bench.click("#score")
        expect(bench.locator(".result > .headline .badge"), name).to_have_text("ok")
        assert float(bench.inner_text(".total")) != 0, name


def test_nothing_typed_is_lost(bench):
    choose(bench, "regex")
    field(bench, "pattern").fill("mine")
    field(bench, "Completion").fill("my completion")
    choose(bench, "math")
    choose(bench, "regex")
    bench.get_by_text("Load an example").click()
    expect(field(bench, "Completion")).to_have_value("1969-07-20")
    field(bench, "Completion").fill("typed since")
    bench.get_by_label("Remove regex").click()
    bench.click("#undo")
    bench.click("#undo")
    bench.click("#redo")
    expect(field(bench, "Completion")).to_have_value("typed since")
    bench.click("#undo")
    bench.reload()
    expect(field(bench, "pattern")).to_have_value("mine")
    expect(field(bench, "Completion")).to_have_value("my completion")


def test_it_offers_only_what_a_request_may_use(bench):
    offered = set(field(bench, "Reward").locator("option").all_inner_texts())
    assert "greeting" in offered  # the config has set its text
    assert not offered & {"contains", "judge", "reward_model"}
    choose(bench, "code")
    assert [field(bench, name).count() for name in ("time_limit", "sandbox", "sandbox_url")] == [1, 0, 0]
    choose(bench, "mine")
    expect(field(bench, "limit")).to_have_attribute("placeholder", "5")


def test_a_mistake_is_named_beside_its_field(bench):
    type_json(bench, "Answer", "{")
    bench.click("#score")
    expect(problem_beside(bench, "Answer")).to_contain_text("not valid JSON")
    field(bench, "Answer").fill("72")

    choose(bench, "sum")
    bench.get_by_text("Add a part").click()
    choose(bench.locator(".reward .reward"), "repetition")
    field(bench, "ngram").fill("0")
    bench.click("#score")
    expect(problem_beside(bench, "ngram")).to_contain_text("must be greater than or equal to 1")
    expect(field(bench, "ngram")).to_be_focused()
    field(bench, "ngram").fill("2")

    bench.get_by_text("Other fields").click()
    field(bench, "num_tokens").fill("-1")
    bench.get_by_text("Other fields").click()
    bench.click("#score")
    expect(problem_beside(bench, "num_tokens")).to_be_in_viewport()
    expect(bench.locator(".problem")).to_have_count(1)


def test_a_group_is_scored_together(bench):
    choose(bench, "share_of_group")
    bench.get_by_text("Add a completion").click()
    field(bench, "Completion 1").fill("1")
    field(bench, "Completion 2").fill("3")
    score(bench, ["0.25", "0.75"])


def test_an_episode_is_a_conversation_with_each_turns_credit(bench):
    bench.click("#episode")
    score(bench, "0.8")
    expect(bench.locator(".speaker b")).to_have_text(["user", *(f"assistant, turn {n}" for n in (1, 2, 3))])
    expect(bench.locator(".call").first).to_contain_text('calculator {"expression":"24 * 17"}')
    expect(bench.locator(".returned .text")).to_have_text(["408", "350"])
    expect(bench.locator(".credit")).to_have_text(["-0.1", "-0.1", "+1"])
    expect(bench.locator(".shares")).to_have_text(["tool_use -0.1", "tool_use -0.1", "math +1"])
    bench.get_by_label("Remove tool_use").click()
    score(bench, "1")
    expect(bench.locator(".turn").last.locator(".credit")).to_have_text("+1")


@pytest.mark.parametrize(
    "episode",
    [
        [
            {"type": "function_call", "call_id": "a", "name": "add", "arguments": '{"n": 1}'},
            {"type": "function_call_output", "call_id": "a", "output": "72"},
        ],
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "add", "input": {"n": 1}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "72"}]},
        ],
    ],
    ids=["responses", "anthropic"],
)
def test_other_formats_look_the_same(bench, episode):
    type_json(bench, "Completion", json.dumps([*episode, {"role": "assistant", "content": "It is 72."}]))
    score(bench, "1")
    expect(bench.locator(".call .text")).to_have_text(['add {"n":1}', "72"])
    expect(bench.locator(".turn")).to_have_count(2)


def test_an_old_score_is_never_taken_for_the_new_one(bench, calls):
    score(bench, "1")
    choose(bench, "unsteady")
    expect(bench.locator("#stale")).to_be_visible()
    field(bench, "Completion").fill("0.5")
    bench.get_by_text("Other fields").click()
    field(bench, "info").fill(json.dumps(calls.held("0.5")["info"]))
    bench.click("#score")
    expect(bench.locator("#result")).to_contain_text("Scoring…")
    expect(bench.locator(".total")).to_have_count(0)
    bench.get_by_text("Cancel").click()
    expect(bench.locator("#result")).to_have_text("Cancelled.")
    calls.release()
    score(bench, "0.5")
    expect(bench.locator("#stale")).to_be_hidden()


@pytest.mark.parametrize(
    "size",
    [PHONE, {"width": 768, "height": 900}, {"width": 1280, "height": 500}],
    ids=["phone", "tablet", "laptop"],
)
def test_the_result_lands_on_screen(bench, size):
    bench.set_viewport_size(size)
    bench.click("#episode")
    field(bench, "Answer").press("Control+Enter")
    expect(bench.locator(".total")).to_be_in_viewport(ratio=1)
    assert not overflows(bench)


def test_a_hung_service_is_not_shown_as_ready(bench, service):
    rate = bench.locator("#totals div", has_text="Requests per second").locator("dd")
    expect(rate).to_have_text("0")
    service.process.send_signal(signal.SIGSTOP)
    try:
        expect(bench.locator("#state")).to_have_text("not answering")
        expect(rate).to_have_text("–")
    finally:
        service.process.send_signal(signal.SIGCONT)
    expect(bench.locator("#state")).to_have_text("ready")


def test_it_recovers_from_a_failed_load(page, service):
    page.route("**/rewards", lambda route: route.abort())
    page.goto(service.url)
    page.click("#score")
    expect(page.locator("#result")).to_contain_text("The service cannot be reached")
    page.unroute("**/rewards")
    expect(page.locator(".reward")).to_be_visible()
    score(page, "1")


def test_it_works_with_a_key(page, strict):
    page.goto(strict.url.replace("//", "//me:sesame@"))
    score(page, "1")
    expect(page.locator("#figures")).to_contain_text("math")
    page.get_by_text("curl", exact=True).click()
    expect(page.locator("#snippet")).to_contain_text("$REWARDLINE_API_KEY")
    expect(page.locator("#snippet")).not_to_contain_text("sesame")


def test_another_sites_page_cannot_make_it_score(page, service, calls):
    post = """([url, body]) => fetch(url, {method: "POST", mode: "no-cors", body: JSON.stringify(body)})"""
    body = {"rewards": ["unsteady"], "samples": [calls.sample("1")]}
    rebound = service.url.replace("127.0.0.1", "rebound.test")
    refused = service.metric("requests_total", route="/score", status="403")
    assert page.goto(rebound).status == 403
    for target in (service.url, rebound):
        page.evaluate(post, [f"{target}/score", body])
    assert (calls.made, service.metric("requests_total", route="/score", status="403")) == ([], refused + 2)
