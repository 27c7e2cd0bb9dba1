"""The package as a user gets it, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trainer import tiny

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]
ROOT = Path(__file__).parents[1]


def test_from_a_wheel_and_from_a_git_url(tmp_path):
    def call(*command, check=True, cwd=tmp_path):
        done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stderr
        return done

    source, pip, rewardline = tmp_path / "source", tmp_path / "env/bin/pip", tmp_path / "env/bin/rewardline"
    install = [pip, "install", "--no-compile"]
    for folder in ("shared", "server", "trainer"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."],
    ):
        call("git", *arguments, cwd=source)
    call(sys.executable, "-m", "venv", "env")

    call(*install, wheel)
    assert not {"torch", "fastapi"} & {
        each["name"] for each in json.loads(call(pip, "list", "--format=json").stdout)
    }
    assert "rewardline[server]" in call(rewardline, "serve", check=False).stderr
    assert "rewardline[train]" in call(rewardline, "train", "x.yaml", check=False).stderr

    (tmp_path / "rows.jsonl").write_text('{"completion": "It is 4/8.", "answer": "0.5"}')
    call(*install, f"{wheel}[server]")
    assert "torch" not in call(pip, "list").stdout
    assert json.loads(call(rewardline, "score", "rows.jsonl", "--reward=math").stdout)["score"] == 1

    config = tiny.write_run(tmp_path, tiny.save(tmp_path / "model"), reward={"rewards": ["format"]}, steps=2)
    for name, origin in (
        ("wheel", f"{wheel}[train]"),
        ("git", f"rewardline[train] @ git+file://localhost{source}"),
    ):
        call(pip, "uninstall", "--yes", "rewardline")
        call(*install, "--constraint", ROOT / "constraints.txt", origin)
        assert json.loads(call(rewardline, "score", "rows.jsonl", "--reward=math").stdout)["score"] == 1
        call(rewardline, "train", config, f"output={name}")
        assert [line["step"] for line in tiny.read_metrics(tmp_path / name)] == [0, 1, 2, 2]
