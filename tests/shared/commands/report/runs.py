"""Run folders written by hand, for the cases that a real run does not give on demand."""

import json

from rewardline.commands.report.output import report


def rollout(completion="4", score=1.0, group="g", status="ok", reason="equal", name="math", **fields):
    part = {"score": score, "weight": 1.0, "status": status, "reason": reason, "details": {"seen": reason}}
    result = {"id": None, "score": score, "status": status, "components": {name: part}}
    return {"prompt": "2 + 2?", "completion": completion, "group": group, "result": result} | fields


def write(folder, metrics=(), rollouts=None, fingerprint="abc", finished=True, **config):
    """`metrics` has a line for each step from 1, and `rollouts` the rows for each file's name."""
    (folder / "rollouts").mkdir(parents=True)
    if finished:
        (folder / "final").mkdir()
    (folder / "run.json").write_text(json.dumps({"format_version": 1, "fingerprint": fingerprint}))
    (folder / "config.yaml").write_text(json.dumps({"model": "org/model", "group_size": 8} | config))
    write_lines(folder / "metrics.jsonl", ({"step": step} | line for step, line in enumerate(metrics, 1)))
    for name, rows in (rollouts or {}).items():
        stamp = {"step": int(name.partition("-")[2]), "format_version": 1}
        write_lines(folder / "rollouts" / f"{name}.jsonl", (row | stamp for row in rows))
    return folder


def record(folder, steps):
    """A recording, with the rows for each step."""
    write(folder, rollouts={f"train-{step:06}": rows for step, rows in steps.items()}, finished=False)
    (folder / "run.json").write_text(json.dumps({"format_version": 1, "recording": True}))
    for name in ("config.yaml", "metrics.jsonl"):
        (folder / name).unlink()
    return folder


def write_lines(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def draw(*runs):
    report(list(runs), output := runs[0].with_name("report.html"), as_json=True)
    return output
