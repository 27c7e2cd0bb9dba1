from pathlib import Path

from rewardline.commands.rescore import rescore_last_step
from rewardline.runs.format import RunFolder

RECORDING = RunFolder(Path(__file__).parents[1] / "released/recording")


def test_the_scores_that_would_differ_are_counted(weak_service, tmp_path):
    client = weak_service.client
    assert rescore_last_step(RECORDING, client, {None: ["math"]}) == (1, 0, 2)
    doubled = rescore_last_step(RECORDING, client, {None: [{"type": "math", "weight": 2}]})
    assert str(doubled) == "1 of the 2 scores of step 1 would differ"
    assert rescore_last_step(RunFolder(tmp_path), client, {None: ["math"]}) is None
