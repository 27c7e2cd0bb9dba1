"""The tutorial's files and commands as written, but for a tiny model and two steps."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trainer import tiny

pytestmark = pytest.mark.slow

TUTORIAL = (Path(__file__).parents[3] / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE)


def test_the_tutorial(tmp_path):
    swaps = {
        "HuggingFaceTB/SmolLM2-135M-Instruct": str(tiny.save(tmp_path / "tiny")),
        "steps: 20": "steps: 2",
    }
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = ""
    for name, language, text in BLOCKS:
        if name:
            (tmp_path / name).write_text(re.sub("|".join(swaps), lambda found: swaps[found[0]], text))
        elif language == "text":
            assert [line for line in text.splitlines() if line not in output] == [], output
        else:
            assert language == "sh"
            for line in text.splitlines():
                done = subprocess.run(
                    line,
                    shell=True,
                    cwd=tmp_path,
                    env=environment,
                    capture_output=True,
                    text=True,
                    check=False,
                )
                output = done.stdout + done.stderr
                codes = {"": [0], "exits with 1": [1], "exits with 1 if it has findings": [0, 1]}
                assert done.returncode in codes[line.partition("  # ")[2]], output
                assert "error:" not in output
                assert "Traceback" not in output

    run = tmp_path / "runs/sums"
    assert tiny.read_metrics(run)[-1]["step"] == 2
    assert (run / "final/model.safetensors").exists()
    assert "right_sum" in (tmp_path / "report.html").read_text()
