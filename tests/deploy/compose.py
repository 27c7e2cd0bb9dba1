"""compose.yaml, as Compose itself reads it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def services(*profiles, **variables):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    options = [f"--profile={profile}" for profile in profiles]
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
    command = [*compose, f"--env-file={os.devnull}", *options, "config", "--format=json"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")  # an unset variable is only a warning
    return json.loads(done.stdout)["services"]
