"""No crash exits with the code of a finding."""

import errno

import pytest
from typer.testing import CliRunner

from rewardline.commands import job
from rewardline.commands.main import app

CRASHES = [
    OSError(errno.ENOSPC, "No space left on device"),
    BrokenPipeError(errno.EPIPE, "gone"),
    EOFError(),
    KeyError(),
]


@pytest.mark.parametrize("crash", CRASHES, ids=repr)
@pytest.mark.parametrize("name", ["score", "check", "audit", "diff", "measure", "watch"])
def test_a_crash_exits_with_2(name, crash, monkeypatch):
    def fail(*_):
        raise crash

    monkeypatch.setattr(job, "Job", fail)
    done = CliRunner().invoke(app, [name, "data.jsonl", *(["--label", "a"] if name == "measure" else [])])
    assert done.exit_code == 2
    assert getattr(crash, "strerror", type(crash).__name__) in done.stderr


def test_a_report_of_no_run_is_not_a_finding(tmp_path):
    done = CliRunner().invoke(app, ["report", str(tmp_path / "missing")])
    assert (done.exit_code, done.stderr.startswith("error: ")) == (2, True)
