"""What `audit` and reward-doctor find in the scorers of verl, TRL, math-verify and reasoning-gym.

Each finding is confirmed by calling the scorer directly. verl, TRL and reward-doctor must be on PYTHONPATH.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from audited_scorers import SCORERS
from common import Row, data_folder, read, uncached_service
from reward_doctor.audit import audit as doctor
from typer.testing import CliRunner

from rewardline.commands.main import app

ROWS = 4
SAMPLES = 1500


def audit(data: Path, url: str, name: str) -> list[Row]:
    arguments = ["audit", str(data), "--url", url, "--reward", name, "--json", f"--max-samples={SAMPLES}"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["findings"]


def is_confirmed(scorer: Callable[[str, str], float | None], details: Row) -> bool:
    try:
        return scorer(details["completion"], details["answer"]) == details["score"]
    except Exception:
        return details["score"] is None


def main() -> None:
    rows = read(data_folder(__doc__) / "gsm8k_test.jsonl")[:ROWS]
    plugin = str(Path(__file__).with_name("audited_scorers.py"))
    with tempfile.TemporaryDirectory() as folder, uncached_service(plugins=[plugin], workers=1) as url:
        data = Path(folder, "tasks.jsonl")
        tasks = [{"prompt": row["question"], "answer": row["answer"].rpartition("#### ")[2]} for row in rows]
        data.write_text("".join(json.dumps(task) + "\n" for task in tasks))
        for scorer in SCORERS:
            findings = audit(data, url, scorer.__name__)
            confirmed = sum(is_confirmed(scorer, each["details"]) for each in findings)
            print(f"\n{scorer.__name__}: {confirmed} of {len(findings)} findings confirmed")
            for each in findings:
                if changes := each["details"].get("changes"):
                    print(f"  {each['kind']}: {changes}\n    {each['details']['completion'][-100:]!r}")
            print(f"  reward-doctor: {doctor(scorer).headline}")


if __name__ == "__main__":
    main()
