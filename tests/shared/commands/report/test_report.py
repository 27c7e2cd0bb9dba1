import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rewardline import ConfigError, DataError
from rewardline.commands.report.findings import find
from rewardline.commands.report.output import report
from rewardline.commands.report.run import read_runs
from rewardline.commands.report.summary import summarise
from rewardline.runs.dropped import editing_dropped
from tests.harness import run
from tests.shared.commands.report.runs import draw, record, rollout, write


def summary_of(folder):
    return summarise(*read_runs([folder]))


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])


@pytest.mark.slow
def test_a_real_run_is_summarised_without_torch(trained, tmp_path):
    arguments = ["report", trained, "--json", "--output", tmp_path / "new/report.html"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rewardline", *arguments], capture_output=True, text=True
    )
    assert re.search(r"\| +matplotlib$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    (summary,) = json.loads(done.stdout)["runs"]
    assert done.returncode == bool(summary["findings"])
    lines = [json.loads(line) for line in (trained / "metrics.jsonl").read_text().splitlines()]
    rewards = [line["reward"] for line in lines if "reward" in line]
    assert (summary["step"], summary["steps"], summary["finished"], summary["notes"]) == (6, 6, True, [])
    assert summary["metrics"]["reward"] == pytest.approx(
        {"start": sum(rewards[:3]) / 3, "end": sum(rewards[3:]) / 3, "mean": sum(rewards) / 6}
    )
    assert summary["metrics"]["eval/reward"]["end"] == lines[-1]["eval/reward"]


@pytest.mark.slow
def test_findings_set_the_exit_code_and_reach_the_terminal_as_text(tmp_path):
    failed = rollout(score=None, status="error", name="judge", reason="[/red]\x1b[2J 判 is down")
    bad = write(tmp_path / "[bad]", [{"reward": 0.5, "null_share": 0.25}] * 4, {"train-000004": [failed]})
    done = run("report", bad, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1
    assert "25% of the training scores are null" in done.stdout
    assert r"judge is error: [/red]\x1b[2J ? is down" in done.stdout
    assert "[bad]" in done.stdout
    assert report([write(tmp_path / "good", [{"reward": 0.5}])], tmp_path / "report.html", False) == 0


def noisy(values, seed=0):
    noise = random.Random(seed)
    return [{"reward": value + noise.gauss(0, 0.1)} for value in values]


@pytest.mark.parametrize(
    ("metrics", "config", "expected"),
    [
        ([{"null_share": 0.01}] * 100, {}, []),
        ([{"null_share": 0}] * 95 + [{"null_share": 0.4}] * 5, {}, ["null_scores"]),
        ([{"null_share": 0.4}] * 20 + [{"null_share": 0}] * 80, {}, ["null_scores"]),
        ([{"null_share": 0}] * 300 + [{"null_share": 1}] * 10 + [{"null_share": 0}] * 190, {}, ["outage"]),
        ([{"no_spread_share": 1, "teacher_kl": 0.1, "reward": None}] * 10, {}, []),
        ([{"eval/null_share": 0.2}], {}, ["null_scores"]),
        ([{"no_spread_share": 0.2}] * 50 + [{"no_spread_share": 1}] * 10, {}, ["no_spread"]),
        ([{"no_spread_share": 1}] * 10 + [{"no_spread_share": 0.5}] * 50, {}, []),
        ([{"no_spread_share": 1}] * 10, {"group_size": 1}, []),
        ([{"eval/no_spread_share": 1}], {}, []),
        ([{"null_share": 0.04, "source/code/null_share": 1}] * 10, {}, ["idle_source"]),
        ([{"no_spread_share": 0.5, "source/code/no_spread_share": 1}] * 10, {}, ["idle_source"]),
        ([{"source/code/no_spread_share": step % 2} for step in range(20)], {}, []),
        ([{"truncated_share": 0.8}] * 10, {}, ["truncated"]),
        ([{"reward/judge": None}] * 10, {}, ["idle_component"]),
        ([{"logprob_gap": 0.02}, {"logprob_gap": None}] * 10, {}, []),
        ([{"logprob_gap": step / 10} for step in range(10)], {}, ["logprob_gap"]),
        (noisy([step / 100 for step in range(80)] + [0.2] * 20), {}, ["reward_fell"]),
        ([{"reward": 0.1}] * 1000, {}, []),
    ],
)
def test_findings(tmp_path, metrics, config, expected):
    assert [each.code for each in summary_of(write(tmp_path, metrics, **config)).findings] == expected


def test_a_component_that_is_always_zero_may_be_a_penalty(tmp_path):
    summary = summary_of(write(tmp_path, [{"reward/overlong": 0, "reward/math": 1}] * 10))
    assert (summary.findings, summary.notes[0]) == ([], "overlong has averaged exactly 0 in every step.")


def test_noise_is_seldom_taken_for_a_fall(tmp_path):
    flat = [write(tmp_path / str(seed), noisy([0.5] * (20 + 5 * seed), seed)) for seed in range(100)]
    assert sum(bool(find(each)) for each in read_runs(flat)) <= 1


@pytest.mark.parametrize(("last", "expected"), [(0.5, []), (0.2, ["held_out_fell"])])
def test_a_held_out_fall_is_judged_by_the_size_of_the_set(tmp_path, last, expected):
    rows = [rollout(score=n % 2, group=n) for n in range(100)]
    folder = write(tmp_path, [{"eval/reward": 0.6}, {"eval/reward": last}], {"eval-000001": rows})
    assert [each.code for each in summary_of(folder).findings] == expected


def test_a_run_in_progress_with_damaged_lines(tmp_path):
    folder = write(
        tmp_path / "run", [{"reward": 0.25}], {"train-000001": [rollout()]}, finished=False, steps=9
    )
    with (folder / "metrics.jsonl").open("ab") as file:
        file.write(
            b'\0\xff\n[1]\n\n{"step":2,"reward":0.1}\n{"step":2,"reward":0.75,"kl":NaN,"a":"b","c":1e308}\n'
        )
        file.write(b'{"step":3,"reward":0.')
    with (folder / "rollouts/train-000001.jsonl").open("a") as file:
        file.write('{"completion": "broken\n{"completion": "still being written')
    (folder / "rollouts/.train-000002.jsonl.draft").write_text("{")
    summary = summary_of(folder)
    assert summary.progress == "step 2 of 9, not finished"
    assert (list(summary.metrics), summary.headline("reward")) == (["reward"], "0.25 → 0.75")
    assert summary.notes == [
        "Lines of metrics.jsonl that cannot be read: 2, first line 2.",
        "Lines of rollouts/train-000001.jsonl that cannot be read: 1.",
    ]
    assert all(note in draw(folder).read_text() for note in summary.notes)


def test_a_run_of_the_first_release_still_opens(tmp_path):
    report([Path(__file__).parents[3] / "trainer/released/version-1"], page := tmp_path / "report.html", True)
    assert [step["read"] for step in data_of(page)["runs"][0]["steps"]] == [4, 4, 2, 2]


def test_a_run_that_has_only_just_begun(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"format_version": 1}')
    assert "No metrics have been written yet." in draw(tmp_path / "run").read_text()


@pytest.mark.slow
def test_a_long_run_gives_a_small_page_that_keeps_its_spikes(tmp_path):
    metrics = [{"reward": step / 20_000, "grad_norm": 900 if step == 12_345 else 1} for step in range(20_000)]
    rows = [rollout("<" * 3000 + "x" * 6000 + "end", score=n, group=n // 20) for n in range(40)]
    rows.append(rollout(score=None, status="error", group="last"))
    page = draw(write(tmp_path / "run", metrics, {f"train-{n * 500:06}": rows for n in range(1, 41)}))
    assert page.stat().st_size < 6 << 20
    assert re.search(r"The page holds [\d,]+ rollouts, from 2\d of the 40 files", page.read_text())
    assert ">500</text>" in page.read_text().partition("Gradient norm")[2]
    steps = data_of(page)["runs"][0]["steps"]
    assert (steps[0]["step"], steps[-1]["step"]) == (500, 20_000)
    failed, group = steps[0]["groups"][:2]
    assert failed["rollouts"][0]["status"] == "error"
    assert (group["size"], group["rollouts"][0]["score"] - group["rollouts"][-1]["score"]) == (20, 19)
    assert re.fullmatch(r"<+ \[… 5,003 characters left out …\] x+end", group["rollouts"][0]["text"])


def test_a_long_episode_keeps_its_ends_and_says_what_is_missing(tmp_path):
    turns = [{"role": ("assistant", "user")[n % 2], "content": str(n)} for n in range(101)]
    rows = [rollout(turns), rollout([], None, status="error")]
    page = draw(write(tmp_path / "run", rollouts={"train-000001": rows}))
    (group,) = data_of(page)["runs"][0]["steps"][0]["groups"]
    episode, failed = group["rollouts"]
    texts = [message["text"] for message in episode["messages"]]
    assert texts == [*map(str, range(20)), "[… 61 messages left out …]", *map(str, range(81, 101))]
    assert (episode["messages"][-1]["turn"], group["shortened"], failed["text"]) == (50, True, "")


def test_runs_are_told_apart_and_other_rewards_are_noted(tmp_path):
    first, second = write(tmp_path / "a/run"), write(tmp_path / "b/run", fingerprint="other")
    page = draw(first, second, first)
    assert [each["name"] for each in data_of(page)["runs"]] == ["a/run", "b/run"]
    assert "different fingerprints" in page.read_text()


def test_credentials_stay_out_of_the_page(tmp_path):
    reward = {"url": "http://me:hunter@2@host:8400", "rewards": [{"url": "https://hunter@judge/v1"}]}
    generator = {"engine_args": {"hf_token": "hunter"}, "headers": {"Authorization": "Bearer hunter"}}
    page = draw(write(tmp_path / "run", reward=reward, generator=generator, max_new_tokens=4321)).read_text()
    assert "hunter" not in page
    assert "http://***@host:8400" in page
    assert "4321" in page


def attempts(prompt, scores, **fields):
    return [rollout(score=score, group=prompt, prompt=prompt, **fields) for score in scores]


def test_prompts_are_judged_over_every_step_and_not_only_those_shown(tmp_path):
    steps = {
        f"train-{step:06}": [
            *attempts("never", [0]),
            *attempts("never", [None], status="error"),
            *attempts("once", [int(step == 2), 0]),  # the page leaves step 2 out
            *attempts("always", [1, 1]),
        ]
        for step in range(1, 301)
    }
    steps["train-000001"] += attempts("too few to say", [0, 0, 0])
    summary = summary_of(write(tmp_path, rollouts=steps))
    assert [(each.prompt, each.rollouts) for each in summary.never_solved] == [("never", 300)]
    assert [(each.prompt, each.rollouts) for each in summary.always_solved] == [("always", 600)]


@pytest.mark.parametrize(
    ("config", "expected"), [({}, []), ({"solved": {"score": 0.5, "reward": None}}, ["low"])]
)
def test_solved_means_what_it_meant_to_the_trainer(tmp_path, config, expected):
    rows = attempts("low", [0.1] * 4) + attempts("high", [0.7] * 4)
    summary = summary_of(write(tmp_path, rollouts={"train-000001": rows}, **config))
    assert [each.prompt for each in summary.never_solved] == expected


def test_a_wrong_answer_that_format_pays_is_not_solved(tmp_path):
    def formatted(prompt, score):
        row = rollout(score=score, group=prompt, prompt=prompt)
        row["result"]["components"]["format"] = {"score": 1, "status": "ok"}
        row["result"]["score"] += 1
        return [row] * 4

    rows = (
        formatted("wrong", 0) + formatted("right", 1) + attempts("the trainer says so", [1] * 4, solved=False)
    )
    (run,) = read_runs([write(tmp_path, rollouts={"train-000001": rows})])
    assert [each.prompt for each in run.difficulty.never_solved()] == ["wrong", "the trainer says so"]
    assert run.difficulty.meaning == "Solved means at least 1 from: math."


def test_a_released_recordings_metrics_come_from_its_rollouts():
    (run,) = read_runs([Path(__file__).parents[2] / "released/recording"])
    first = [run.metrics[name].values[0] for name in ("reward", "reward/math", "no_spread_share")]
    assert (run.metrics["reward"].steps[0], first) == (0, [0.5, 0.5, 0])
    assert "turns" not in run.metrics


def test_a_recordings_figures_come_from_all_its_rows(tmp_path):
    short = [rollout("x" * 2000, 1, n // 8) for n in range(512)]
    long = [rollout("x" * 36_000, 0, 64 + n // 8) for n in range(512)]
    (run,) = read_runs([record(tmp_path, {1: short + long})])
    assert (run.metrics["reward"].mean, len(run.steps[0].scores)) == (0.5, 1024)
    assert {group["mean"] for group in run.steps[0].groups} == {0, 1}


def test_a_recording_says_what_it_dropped(tmp_path):
    with editing_dropped(record(tmp_path, {step: [rollout()] for step in (10, 20, 30, 60, 70)})) as dropped:
        dropped.samples, dropped.first_step, dropped.last_step, dropped.cause = 16, 40, 50, "the disk is full"
    (run,) = read_runs([tmp_path])
    assert summarise(run).warnings == [
        "The recording is incomplete: the recorder dropped 16 rollouts from step 40 to step 50 (the disk is full)."
    ]
    assert [list(each.steps) for each in run.metrics["reward"].pieces(9)] == [[10, 20, 30], [60, 70]]


def test_steps_are_chosen_by_what_happened_and_by_name(tmp_path):
    steps = {step: [rollout(score=0.15 if 303 <= step < 309 else 0.85)] for step in range(1, 501)}
    steps |= {step: [rollout(score=None, status="error", reason="down")] for step in range(102, 112)}
    (run,) = read_runs([record(tmp_path, steps)], named_steps=[3, 4, 900])
    labels = {each.step: each.label for each in run.steps}
    assert {1, 3, 4, *range(302, 310), 500} <= labels.keys()
    assert (labels[102], labels[303], labels[309]) == ("outage begins", "reward falls", "reward is back")
    assert [(each.step, each.message) for each in find(run)] == [
        (303, "Reward fell from 0.85 to 0.15 at step 303, and was back at step 309."),
        (102, "In steps 102 to 111, 100% of the scores are null. Most often, math is error: down"),
    ]
    assert "No rollouts were saved for step 900." in run.notes


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x", "is not a step"),
        ("9-3", "is not a step"),
        ("1-99999999999", "at most 100"),
        ("2,4", "for step 2, 4"),
    ],
)
def test_steps_that_cannot_be_shown_are_refused(tmp_path, step, message):
    with pytest.raises(ConfigError, match=message):
        report([record(tmp_path, {1: [rollout()]})], tmp_path / "report.html", False, [step])


def test_refusals_name_the_cause_and_lose_nothing(tmp_path):
    folder, output = write(tmp_path / "outer/run", [{"reward": 1}]), tmp_path / "report.html"
    for path, message in (
        (tmp_path / "absent", "does not exist"),
        (tmp_path, "is not a run: give the `output` folder"),
        (folder.parent, f"did you mean {folder}?"),
        (folder / "metrics.jsonl", f"did you mean {folder}?"),
    ):
        with pytest.raises(DataError, match=re.escape(message)):
            report([path], output, False)
    with pytest.raises(ConfigError, match="is not an HTML file"):
        report([folder], folder / "metrics.jsonl", False)
    with pytest.raises(ConfigError, match="cannot be written"):
        report([folder], tmp_path, False)
    (folder / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(DataError, match="format version 2; upgrade"):
        report([folder], output, False)
    assert not output.exists()
