import json
from pathlib import Path

import pytest

from rewardline import DataError, Result, Sample
from rewardline.runs.format import NewerFormat, RunFolder, RunInfo, SavedRollout

TESTS = Path(__file__).parents[2]
RESULT = Result(score=1, status="ok", components={})


@pytest.mark.parametrize(
    "run", ["shared/released/run", "trainer/released/version-1", "shared/released/recording"]
)
def test_released_runs_open_whole(run):
    folder = RunFolder.find(TESTS / run)
    assert folder.read_info().fingerprint
    files = folder.rollout_files()
    assert len(files) >= 2
    for file in files:
        lines = [json.loads(line) for line in file.path.read_bytes().splitlines()]
        again = [json.loads(rollout.to_line()) for rollout in file.read()]
        assert [{key: new[key] for key in old} for old, new in zip(lines, again, strict=True)] == lines


def test_an_old_line_gets_the_context_that_the_trainer_gave():
    folder = RunFolder(TESTS / "trainer/released/version-1")
    assert next(folder.rollout_file("train", 2).read()).context == {"step": 1, "global_step": 1}
    assert next(folder.rollout_file("eval", 2).read()).context == {"step": 2, "global_step": 2}


def test_columns_do_not_collide_with_a_lines_own_fields():
    sample = Sample(completion="a", info={"result": "won", "step": "two", "context": "a passage"})
    rollout = SavedRollout(sample, RESULT, 3, {"step": 2, "max_steps": 9}, source="games")
    assert SavedRollout.from_record(json.loads(rollout.to_line())) == rollout


def test_resuming_drops_what_came_after_the_checkpoint(tmp_path):
    folder = RunFolder(tmp_path)
    folder.begin(RunInfo(fingerprint="a"), "steps: 3", None)
    for step in (1, 2, 3):
        folder.log(step, {"reward": step})
        folder.write_rollouts("train", step, [SavedRollout(Sample(completion="a"), RESULT, step)])
    folder.begin(RunInfo(fingerprint="b"), "steps: 9", 2)
    assert [line["step"] for line in folder.read_metrics([])] == [1, 2]
    assert [file.step for file in folder.rollout_files()] == [1, 2]
    assert ((tmp_path / "config-1.yaml").read_text(), folder.read_info().fingerprint) == ("steps: 3", "b")


def test_a_later_version_and_damage_are_told_apart(tmp_path):
    folder = RunFolder(tmp_path)
    folder.info_file.write_text('{"format_version": 2}')
    with pytest.raises(NewerFormat, match="upgrade Rewardline"):
        folder.read_info()
    folder.info_file.write_text('{"format_ver')
    with pytest.raises(DataError, match="damaged"):
        folder.read_info()
