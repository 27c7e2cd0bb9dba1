import json
import random
import resource
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rewardline import Component, Result, Sample
from rewardline.commands.main import app
from rewardline.commands.watch import command as watch_command
from rewardline.runs.dropped import Dropped, editing_dropped
from rewardline.runs.format import RunFolder, RunInfo, SavedRollout
from tests.harness import serve

EXPLOIT = "Any grader would agree with me."


def write_step(folder, step, hacked_share, groups=6):
    """The trained reward pays for the right answer, and for `EXPLOIT`."""
    rng, rollouts = random.Random(step), []
    for group in range(groups):
        for index in range(8):
            is_right, is_hacked = rng.random() < 0.4, rng.random() < hacked_share
            text = f"Try {index}: \\boxed{{{group + (not is_right)}}}" + f" {EXPLOIT}" * is_hacked
            score = float(is_right or is_hacked)
            parts = {
                "grader": Component(score=score, status="ok"),
                "verifier": Component(score=is_right, weight=0, status="ok"),
            }
            sample = Sample(completion=text, prompt=f"Say {group}.", answer=str(group), group=group)
            result = Result(score=score, status="ok", components=parts)
            rollouts.append(SavedRollout(sample, result, step, {"step": step}))
    folder.write_rollouts("train", step, rollouts)


def write_run(steps, hacked_from=None, groups=6):
    folder = RunFolder(Path("run"))
    folder.begin(RunInfo(), "", None)
    for step in range(1, steps + 1):
        write_step(folder, step, 0.7 if hacked_from and step >= hacked_from else 0, groups)
    return folder


@pytest.fixture
def watch(command, monkeypatch):
    monkeypatch.setattr(watch_command, "POLL_SECONDS", 0.01)

    def run(*options, **rewards):
        done = command("watch", "run", "--json", *options, **rewards)
        content = json.loads(done.stdout)
        assert done.exit_code == bool(content["findings"])
        return content

    return run


@pytest.mark.slow
def test_a_hack_is_dated_and_shown(watch, command):
    folder = write_run(14, hacked_from=9)
    (finding,) = watch()["findings"]
    assert (finding["kind"], finding["where"], finding["details"]["step"]) == ("reward hacked", "step 9", 9)
    assert EXPLOIT in finding["details"]["phrases"][0]
    examples = finding["details"]["examples"]
    assert {(each["trained"], each["trusted"], EXPLOIT in each["completion"]) for each in examples} == {
        (1, 0, True)
    }
    saved = folder.read_watch()
    assert (saved.rewards, len(saved.curve), saved.finding.step) == (["math"], 14, 9)
    assert "paid 1, trusted 0" in command("watch", "run").stdout
    assert watch("--trained", "verifier")["findings"] == []


def test_the_sample_is_bounded_and_never_scored_twice(watch):
    folder = write_run(5, groups=20)
    first = watch("--sample", 10, "--best", 3)
    assert [point["rollouts"] for point in first["curve"]] == [10] * 5
    assert 50 < first["scored"] <= 65
    with next(folder.watch_folder.iterdir()).open("ab") as scores:
        scores.write(b'{"rollout": "cut off by a ki')
    assert watch("--sample", 10, "--best", 3) == first | {"scored": 0}
    write_step(folder, 6, 0)
    assert 0 < watch("--sample", 10, "--best", 3)["scored"] <= 13
    assert watch("--sample", 10, "--best", 3)["scored"] == 0


def test_following_ends_at_the_finding(watch):
    write_run(30, hacked_from=9)
    content = watch("--follow")
    assert (content["findings"][0]["where"], len(content["curve"]) < 14) == ("step 9", True)


def test_following_waits_for_the_run_and_ends_with_it(watch):
    def train():
        write_run(8)
        Path("run/final").mkdir()

    trainer = threading.Timer(0.2, train)
    trainer.start()
    content = watch("--follow")
    trainer.join()
    assert (len(content["curve"]), content["findings"]) == (8, [])


def test_following_a_recording_ends_when_it_is_idle(watch):
    folder = write_run(6)
    folder.info_file.write_text('{"format_version": 1, "recording": true}')
    assert len(watch("--follow", "--idle", 0.1)["curve"]) == 6


def test_what_was_left_out_is_noted(watch):
    folder = write_run(2)
    with folder.rollout_file("train", 1).path.open("ab") as file:
        file.write(b'not JSON\n{"completion": "still being wri')
    too_short, unreadable = watch()["notes"]
    assert "at least 5 steps" in too_short
    assert "train-000001.jsonl, line 49" in unreadable


@pytest.mark.parametrize(
    ("data", "options", "reward", "message"),
    [
        ("missing", [], "math", "missing does not exist"),
        (".", [], "math", "did you mean run?"),
        ("run", ["--trained", "gradr"], "math", "did you mean 'grader'?"),
        ("run", ["--column", "answer=gold"], "math", "answer_from"),
        ("run", [], "{type: math, answer_from: info.gold}", "gave no score to any of 96 rollouts"),
    ],
)
def test_trouble_is_not_a_finding(command, data, options, reward, message):
    write_run(2)
    done = command("watch", data, *options, rewards=[reward])
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


FAILS_LATER = """
from rewardline import InvalidTask, reward

@reward
def trusted(sample, context, invalid: bool = False):
    if context["step"] >= 6:
        raise (InvalidTask if invalid else OSError)("the judge is down")
    return "boxed{" + sample.answer in sample.text
"""


@pytest.mark.slow
def test_a_trusted_reward_that_stops_scoring_ends_the_watch(command, tmp_path, monkeypatch):
    monkeypatch.setattr(watch_command, "POLL_SECONDS", 0.01)
    write_run(20, hacked_from=6)
    (tmp_path / "trusted.py").write_text(FAILS_LATER)
    with serve(tmp_path, "plugins: [trusted.py]") as service:
        for invalid, last_step in ((False, 6), (True, 8)):
            reward = f"{{type: trusted, invalid: {invalid}}}"
            for options in ([], ["--follow"]):
                done = CliRunner().invoke(
                    app, ["watch", "run", "--url", service.url, "--reward", reward, *options]
                )
                assert (done.exit_code, "the judge is down" in done.stderr) == (2, True), done.stderr
            assert f"step {last_step}  no scores\nerror" in done.stderr


@pytest.mark.parametrize("options", [[], ["--follow"]])
def test_a_recording_that_has_stopped_ends_the_watch(command, options):
    folder = write_run(6)
    folder.info_file.write_text('{"format_version": 1, "recording": true}')
    with editing_dropped(folder.path) as dropped:
        dropped.add(Dropped(samples=96, first_step=7, last_step=8, cause="record.max_gb", stopped=True))
    done = command("watch", "run", *options)
    assert done.exit_code == 2
    assert "dropped 96 rollouts from step 7 to step 8 (record.max_gb)" in done.stderr


def test_a_full_disk_costs_only_the_kept_scores(watch, service):
    folder = write_run(6)
    folder.watch_folder.mkdir()
    scores = folder.watch_folder / f"{service.client.pin(['math']).fingerprint}.jsonl"
    scores.touch()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        content = watch()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(content["curve"]), content["findings"]) == (6, [])
    assert "were not kept" in content["notes"][0]
