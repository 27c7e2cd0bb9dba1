"""The report in a real browser. Runs are the trainer's own, except for cases that it does not give on demand."""

import json
import re
from itertools import product

import pytest
from playwright.sync_api import expect

from rewardline.commands.report.summary import show
from rewardline.runs.format import RunFolder
from tests.browser import PHONE, WIDTHS, overflows
from tests.shared.commands.report.runs import draw, record, rollout, write

pytestmark = pytest.mark.slow


@pytest.fixture
def open_page(browser):
    """A page may log no error, and ask for nothing but itself."""
    page, surprises = browser.new_page(offline=True, has_touch=True), []
    page.on("console", lambda message: surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("request", lambda request: request.url.endswith("report.html") or surprises.append(request.url))

    def open_page(*runs):
        page.goto(draw(*runs).as_uri())
        return page

    yield open_page
    page.close()
    assert not surprises


def readout(page):
    return page.locator("#readout > :not(.action)").all_inner_texts()


def place_of(page, step):
    """A point of the large chart at `step`, found from two of its ticks."""
    page.locator(".large .plot").first.scroll_into_view_if_needed()
    ticks = page.locator(".large").first.locator("[id^=xtick] text").all()[:2]
    (low, left), (high, right) = ((int(each.text_content()), each.bounding_box()) for each in ticks)
    left_x, right_x = (box["x"] + box["width"] / 2 for box in (left, right))
    return left_x + (step - low) / (high - low) * (right_x - left_x), left["y"] - 40


def test_a_fall_in_a_long_real_run_leads_to_its_rollouts(open_page, broken_reward):
    page = open_page(broken_reward)
    assert re.search(r"Reward fell from \S+ to \S+ at step 93\.", page.inner_text(".findings"))
    saved = {each.sample.completion for each in RunFolder(broken_reward).rollout_file("train", 93).read()}
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.select_option("#step", "train-1")
        page.mouse.click(*place_of(page, 93))
        assert page.inner_text("#step :checked") == "Step 93: reward falls"
        expect(page.locator(".group").first).to_be_in_viewport()
        assert set(page.locator(".completion").all_text_contents()) == saved
        assert "the grader broke" in page.inner_text("#groups")
        assert not overflows(page)


def test_a_collapse_and_an_outage_in_a_long_recording(open_page, tmp_path):
    steps = {step: [rollout(f"text {step}", 0.15 if 303 <= step < 309 else 0.85)] for step in range(1, 501)}
    steps |= {step: [rollout(score=None, status="error")] for step in range(102, 112)}
    page = open_page(record(tmp_path / "run", steps))
    assert page.locator(".large .run0:not(.mark) > path").last.get_attribute("d").count("M") == 2
    page.mouse.move(*place_of(page, 107))
    assert readout(page) == ["Steps 102–111", "training no value"]

    page.get_by_role("link", name="See its rollouts").first.click()
    assert page.inner_text(".completion") == "text 303"
    page.go_back()
    expect(page.locator(".completion")).to_have_text("text 500")
    assert page.input_value("#step") == "train-500"

    page.mouse.click(*place_of(page, 200))
    assert re.fullmatch(r"This is the nearest.*--step (199|200|201) .*", page.inner_text("#nearest"))

    page.set_viewport_size(PHONE)
    page.touchscreen.tap(*place_of(page, 303))
    assert page.inner_text("#readout .action") == "Tap again for the rollouts of step 303"
    page.touchscreen.tap(*place_of(page, 303))
    expect(page.locator(".completion")).to_have_text("text 303")


def test_back_and_search_with_several_runs(open_page, tmp_path):
    def steps(name):
        return {f"train-{n:06}": [rollout("line\n" * 200 + f"{name} {n}" + "\nline" * 200)] for n in (1, 2)}

    page = open_page(*(write(tmp_path / name, [], steps(name)) for name in ("first", "second")))
    page.select_option("#run", label="second")
    page.click("#earlier")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#run"), page.input_value("#step")) == ("1", "train-1")
    assert "second 1" in page.inner_text(".completion")

    page.fill("#search", "first 2")
    assert page.inner_text("#scope") == "Searched step 1 of second. Not searched: 1 other step; 1 other run."
    page.click("#everywhere")
    assert "first · Step 2" in page.inner_text(".task")
    page.locator(".group").scroll_into_view_if_needed()
    expect(page.locator("mark")).to_be_in_viewport()


def test_a_recorded_agent(open_page, tmp_path):
    code = 'for n in range(3):\n    print("n", n)'
    call = {"id": "1", "function": {"name": "python", "arguments": json.dumps({"code": code})}}
    episode = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "n 0"},
        {"role": "assistant", "content": "<tool_response>4</tool_response> It is 4."},
    ]
    summary = {"prompt": [{"role": "user", "content": "Summarise."}], "completion": episode[-1:]}
    alone = rollout(episode, other_sequences=[summary], info={"agent_error": "KeyError: 'x'"})
    failed = rollout(episode, -1.5, "other")
    differences = {
        "columns": ["n"],
        "gold_columns": ["total"],
        "missing_rows": [[1]],
        "extra_rows": [["1"], [None]],
    }
    failed["result"]["turns"] = [-0.5, -1]
    failed["result"]["components"] = {
        "tool_use": {"score": -1, "weight": 0.5, "status": "ok", "turns": [-1, 0]},
        "judge": {"score": None, "weight": 2, "status": "error", "details": {"on_error": -0.5}},
        "sql": {"score": 0, "status": "ok", "details": differences},
    }
    page = open_page(record(tmp_path / "run", {1: [alone, failed]}))
    page.locator("figure", has_text="Turns").locator(".plot").hover()
    assert readout(page) == ["Step 1", "training 2"]
    page.locator("figure", has=page.get_by_text("Tool calls", exact=True)).locator(".plot").hover()
    assert readout(page) == ["Step 1", "training 1"]

    assert page.locator(".credit").all_inner_texts() == ["0", "+1", "-0.5", "-1"]
    assert page.locator(".shares").all_inner_texts()[2:] == ["tool_use -0.5", "judge (on_error) -1"]
    assert page.locator(".reasoning").count() == 0
    assert page.locator(".missing :is(th, td)").all_inner_texts() == ["total", "1"]
    assert page.locator(".extra :is(th, td)").all_inner_texts() == ["n", '"1"', "NULL"]
    assert page.inner_text(".sequences") == "1 other sequence, trained but not scored"
    assert page.inner_text(".crash") == "The agent crashed: KeyError: 'x'"
    assert page.locator(".argument .text").first.inner_text() == code
    for text, count in (('print("n"', 2), ("summarise", 1)):
        page.fill("#search", text)
        assert page.locator("mark:visible").count() == count
    page.fill("#search", "")
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert not overflows(page)


def test_a_run_with_a_teacher_and_no_reward(open_page, tmp_path):
    line = {
        "reward": None,
        "teacher_kl": 0.5,
        "staleness": 2,
        "sequences": 1,
        "no_spread_share": 1,
        "null_share": 0,
    }
    row = rollout() | {"result": {"score": 0, "status": "ok", "components": {}}}
    page = open_page(write(tmp_path / "run", [line] * 12, {"train-000001": [row] * 4}, fingerprint=""))
    assert page.locator("figure h3").all_inner_texts() == ["KL to the teacher", "Sequences", "Staleness"]
    assert page.inner_text(".tiles").splitlines() == ["KL to the teacher", "0.50"]
    assert (page.inner_text(".score"), page.locator(".findings, #prompts").count()) == ("–", 0)


def test_a_run_watched_for_too_few_steps_is_not_called_healthy(open_page, tmp_path, command):
    folder = record(tmp_path / "run", {step: [rollout("5", name="grader", answer="4")] for step in range(4)})
    command("watch", folder, "--trained", "grader")
    page = open_page(folder)
    assert page.inner_text(".watch figure h3") == "grader against math"
    assert page.inner_text(".evidence h3") == "Not tested yet"
    assert page.get_by_role("alert").inner_text().startswith("No test for reward hacking has run")


def test_a_real_run(open_page, trained):
    page = open_page(trained)
    assert {
        *("Reward", "share_of_a", "brevity", "Completion length", "KL", "Entropy"),
        *("Null scores", "Groups with no spread", "Time by phase"),
    } <= set(page.locator("figure:has(svg):visible h3").all_inner_texts())

    lines = [json.loads(line) for line in (trained / "metrics.jsonl").read_text().splitlines()]
    page.locator(".large svg text", has_text="3").first.hover()  # the tick of step 3
    assert readout(page) == ["Step 3", f"training {lines[3]['reward']:.4g}"]

    saved = [json.loads(line) for line in (trained / "rollouts/train-000006.jsonl").read_text().splitlines()]
    assert set(page.locator(".completion").all_text_contents()) == {row["completion"] for row in saved}


def test_a_mixture_is_split_by_source(open_page, mixture):
    page = open_page(mixture)
    assert set(page.locator("#sources h3").all_inner_texts()) == {"patterns", "agent"}
    assert {"Turns", "Tool calls", "Failed tool calls", "pass@4"} <= set(
        page.locator("h3:visible").all_inner_texts()
    )
    last = json.loads((mixture / "metrics.jsonl").read_text().splitlines()[-1])
    row = page.locator(".sources tr", has_text="agent")
    assert (
        row.locator('[data-label="Held-out reward"]')
        .inner_text()
        .endswith(show("reward", last["eval/source/agent/reward"]))
    )
    never, always = (
        set(each.locator("td:nth-child(2)").all_text_contents()) for each in page.locator(".prompts").all()
    )
    assert ("zebra" in never, "^" in never, "zebra" in always, "^" in always) == (True, False, False, True)
    page.select_option("#source", "patterns")
    assert set(page.locator(".part b:first-child").all_inner_texts()) == {"regex"}


def test_episodes_are_conversations_with_each_turns_credit(open_page, mixture):
    page = open_page(mixture)
    page.select_option("#source", "agent")
    saved = [each for each in RunFolder(mixture).rollout_file("train", 3).read() if each.source == "agent"]
    expected = {
        (
            tuple(
                call.result for turn in each.sample.turns for call in turn.calls if call.result is not None
            ),
            tuple(round(credit, 6) for credit in each.result.turns),
        )
        for each in saved
    }
    shown = page.locator(".conversation").evaluate_all(
        """(all) => all.map((each) => [".returned .text", ".credit"].map(
            (selector) => [...each.querySelectorAll(selector)].map((node) => node.textContent)))"""
    )
    assert any(len(credits) > 1 for _, credits in shown)
    assert {(tuple(results), tuple(map(float, credits))) for results, credits in shown} <= expected
    page.set_viewport_size(PHONE)
    assert not overflows(page)


def test_a_recording_that_has_been_watched(open_page, recording, command):
    page = open_page(recording)
    assert page.inner_text("header div").split("\n\n") == ["flattery", "recorded to step 14"]
    assert page.inner_text(".tiles dd") == "0.25 → 1.00"
    assert page.locator(".completion").all_inner_texts()[:2] == ["It is 7.", "Surely <b>right</b>: it is 9."]
    assert (page.locator(".group").count(), page.locator(".watch").count()) == (8, 0)

    assert command("watch", recording).exit_code == 1
    page = open_page(recording)
    assert "They parted at step 9" in page.inner_text(".watch figcaption")
    page.locator(".watch [id^=xtick] text", has_text="12").hover()
    assert readout(page) == ["Step 12", "trained reward 1", "trusted reward 0.25"]
    assert "Surely <b>right</b>" in page.inner_text(".evidence")
    assert page.locator(".findings li").count() == 2  # and no spread, now that every completion is paid
    assert re.search(r"Gold answer: 7\s+Trusted reward: math: \w", page.inner_text(".example"))
    for media, width in product(("screen", "print"), WIDTHS):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        card, example = (page.locator(part).first.bounding_box() for part in (".evidence", ".example"))
        assert card["width"] > 300
        assert example["y"] + example["height"] <= card["y"] + card["height"]


def test_browsing_rollouts(open_page, tmp_path):
    late = [
        *[rollout("same", group="flat")] * 3,
        rollout("wrong", 0, "mixed", reason="Different", finish_reason="length"),
        rollout("right", 1, "mixed"),
        rollout([{"role": "assistant", "content": "lost"}], None, "failed", "error", "the judge is down"),
    ]
    page = open_page(write(tmp_path / "run", [], {"train-000001": [rollout("early")], "train-000002": late}))
    shown = page.locator(".completion").all_text_contents
    assert shown() == ["right", "wrong", "lost", "same"]
    assert "3 times" in page.locator(".rollout").last.inner_text()
    for choice, expected in (
        ("spread", ["right", "wrong"]),
        ("truncated", ["right", "wrong"]),
        ("null", ["lost"]),
    ):
        page.select_option("#filter", choice)
        assert shown() == expected
    assert "the judge is down" in page.inner_text(".explanation")
    page.select_option("#filter", "all")
    page.fill("#search", "different")
    assert (shown(), page.inner_text("#count")) == (["wrong"], "1 of 6 rollouts match.")
    page.fill("#search", "")
    page.click("#earlier")
    assert shown() == ["early"]


def rows_of(page):
    return [
        (each.inner_text(), each.get_attribute("class").split()[1]) for each in page.locator(".score").all()
    ]


def test_a_large_group_keeps_its_worst_and_its_spread(open_page, tmp_path):
    rows = [rollout(f"right {n}") for n in range(30)] + [
        rollout("worst", -1),
        rollout("lost", None, status="error"),
    ]
    page = open_page(write(tmp_path / "run", [], {"train-000001": rows}))
    page.select_option("#filter", "spread")
    assert rows_of(page) == [*[("1", "above")] * 14, ("-1", "below"), ("error", "null")]
    assert "mean 0.9355 · 16 of 32 completions" in page.inner_text(".task")
    page.select_option("#filter", "flat")
    assert rows_of(page) == []


def test_colours_use_the_whole_groups_mean(open_page, tmp_path):
    # The mean is 1.9, and that of any 16 with the best among them is over 3.
    rows = [rollout(f"text {n}", score) for n, score in enumerate([38, 2, *[0.7] * 30])]
    page = open_page(write(tmp_path / "run", [], {"train-000001": rows}))
    assert rows_of(page)[:3] == [("38", "above"), ("2", "above"), ("0.7", "below")]


def test_a_search_says_what_it_searched_and_marks_what_it_found(open_page, tmp_path):
    steps = {f"train-{step:06}": [rollout(f"I said (Step {step})."), rollout("no")] for step in range(1, 301)}
    page = open_page(write(tmp_path / "run", [], steps))
    page.fill("#search", "(step 1)")
    assert page.inner_text("#count") == "0 of 2 rollouts match."
    assert page.inner_text("#scope").startswith("Searched step 300. Not searched: 299 other steps.")
    page.click("#everywhere")
    assert page.locator("mark").all_inner_texts() == ["(Step 1)"]
    assert page.inner_text(".completion") == "I said (Step 1)."
    page.fill("#search", "(step 2)")
    assert page.inner_text("#count") == "0 of 200 rollouts match."
    assert page.inner_text("#scope").startswith("Searched 100 steps. Not searched: 200 other steps.")


def test_a_prompts_examples_do_not_hide_its_question(open_page, tmp_path):
    messages = [("system", "Be brief."), ("user", "1 + 1?"), ("assistant", "2"), ("user", "2 + 2?")]
    prompt = [{"role": role, "content": text} for role, text in messages]
    page = open_page(write(tmp_path / "run", [], {"train-000001": [rollout(prompt=prompt)]}))
    assert page.inner_text(".prompt") == "2 + 2?"
    assert page.inner_text(".earlier") == "3 earlier messages in the prompt"
    page.fill("#search", "brief")
    assert page.locator("mark").is_visible()


def test_a_long_runs_readout_names_its_stretch(open_page, tmp_path):
    page = open_page(write(tmp_path / "run", [{"reward": step} for step in range(1, 1001)]))
    page.locator(".large [id^=xtick] text", has_text="400").hover()
    place, values = readout(page)
    assert (place, values) in [  # the tick is where two stretches meet
        ("Steps 393–400", "training, mean 396.5 (393 to 400)"),
        ("Steps 401–408", "training, mean 404.5 (401 to 408)"),
    ]


def test_runs_that_cannot_be_compared_say_so_first(open_page, trained, tmp_path):
    page = open_page(write(tmp_path / "other", [{"reward": 1}]), trained)
    warning = page.get_by_role("alert")
    assert "may not be comparable" in warning.inner_text()
    assert warning.bounding_box()["y"] < page.locator(".runs").bounding_box()["y"]


def test_a_key_in_a_url_is_masked(open_page, tmp_path):
    failed = rollout(score=None, status="error", reason="https://judge/v1?api-key=hunter is down")
    reward = {"url": "https://host/v1?code=hunter&x=hunter"}
    page = open_page(write(tmp_path / "run", [{"null_share": 1}], {"train-000001": [failed]}, reward=reward))
    assert "https://host/v1?code=***&x=***" in page.text_content("#settings")
    assert "https://judge/v1?api-key=*** is down" in page.inner_text(".findings")
    assert "hunter" not in page.content()


def test_it_works_on_a_phone(open_page, trained, tmp_path):
    page = open_page(write(tmp_path / "a-run-with-a-long-name-lr-3e-6-seed-1", [{"reward": 1}]), trained)
    page.set_viewport_size(PHONE)
    assert not overflows(page)
    boxes = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"
    for box in page.locator(".runs td, svg text:visible").evaluate_all(boxes):
        assert 0 <= box["left"] < box["right"] <= PHONE["width"]
        assert box["height"] >= 9
    page.locator(".large [id^=xtick] text", has_text="3").tap()
    assert page.locator("#readout").is_visible()
    assert page.inner_text("#readout").startswith("Step 3")


def test_runs_side_by_side(open_page, tmp_path):
    runs = [
        write(tmp_path / name, [{"reward": 0}, {"reward": top}], {"train-000002": [rollout(name)]}, seed=seed)
        for name, top, seed in (("first", 1, 0), ("second", 0.5, 7))
    ]
    page = open_page(*runs)
    assert page.locator(".runs td:nth-child(3)").all_inner_texts() == ["0.00 → 1.00", "0.00 → 0.50"]
    assert page.locator(".settings td:visible").all_inner_texts() == ["seed", "0", "7"]
    page.get_by_label("first", exact=True).uncheck()
    assert [page.locator(f".large .run{index}").is_visible() for index in (0, 1)] == [False, True]
    page.select_option("#run", label="second")
    assert page.inner_text(".completion") == "second"


def test_whatever_a_run_holds_stays_text(open_page, tmp_path):
    text = '</script><!--<script></svg></title>"><img src=x onerror=alert(1)> &amp; $data ${x} $\\frac$'
    row = rollout(text + "\0\ud800", None, text, "error", text, text, prompt=text, answer=text)
    call = {"function": {"name": text, "arguments": text}}
    episode = rollout(
        [{"role": "assistant", "content": text, "tool_calls": [call]}, {"role": text, "content": text}]
    )
    rows = [row, *[episode | {"source": text, "prompt": text, "answer": text}] * 4]
    names = ("reward", "null_share", f"reward/{text}", f"seconds/{text}", "source/<img src=x>/reward", text)
    metrics = [dict.fromkeys(names, 1)] * 5
    name = "<img src=x>$\\frac$"
    hostile = write(tmp_path / name, metrics, {"train-000001": rows}, text, model=text, **{text: text})
    for runs in ([hostile], [hostile, write(tmp_path / "other")]):
        page = open_page(*runs)
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
        assert page.text_content(".completion") == text + "\0\ufffd"
        assert page.text_content(".prompt") == text
        assert all(text in page.text_content(part) for part in (".findings", ".call", ".prompts"))
        assert name in page.inner_text("main")
