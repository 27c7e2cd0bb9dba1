"""Put the page together. The template escapes whatever came from a run's files, and the script sets it as text."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from rewardline.commands.report import charts, summary
from rewardline.commands.report.excerpts import clip
from rewardline.commands.report.run import Run
from rewardline.commands.report.sections import Sections, watch_chart
from rewardline.commands.report.settings import show_setting
from rewardline.commands.report.summary import Summary
from rewardline.commands.watch.trend import MIN_STEPS
from rewardline.internal.text import printable
from rewardline.pages import assets

ASSETS = files(__package__) / "assets"


def render(runs: Sequence[Run], summaries: Sequence[Summary]) -> str:
    sections = Sections(runs)
    settings = _settings(runs)
    script = assets.script(ASSETS, "charts.js", "groups.js", "rollouts.js")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "clip": clip, "json": assets.embedded_json}
    return environment.from_string((ASSETS / "page.html").read_text("utf-8")).render(
        title=_title(summaries),
        runs=runs,
        summaries=summaries,
        headlines=summary.headlines(summaries),
        source_headlines=summary.SOURCE_HEADLINES,
        warnings=summary.warnings(summaries),
        findings=summary.findings(summaries),
        notes=summary.notes(summaries) + sections.notes,
        watch_charts=[watch_chart(runs, index) for index in range(len(runs))],
        sections=sections,
        settings=settings,
        differing={
            key: values for key, values in settings.items() if len(set(values)) > 1 and key != "output"
        },
        min_watched_steps=MIN_STEPS,
        colour=charts.colour,
        data={"runs": [_for_script(run) for run in runs]},
        style=assets.style(ASSETS),
        script=script,
        script_hash=assets.policy_hash(script),
    )


def _title(summaries: Sequence[Summary]) -> str:
    model, *others = {each.model for each in summaries}
    if model and not others:
        return model.rstrip("/").rpartition("/")[2]
    return summaries[0].name if len(summaries) == 1 and summaries[0].recording else "Training report"


def _settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for run in runs for key in run.config)
    rows = {key: [show_setting(run.config.get(key)) for run in runs] for key in keys}
    return rows | {"reward fingerprint": [run.fingerprint or "–" for run in runs]}


def _for_script(run: Run) -> dict[str, Any]:
    steps = [
        {
            "kind": step.kind,
            "step": step.step,
            "read": len(step.scores),
            "label": step.label,
            "groups": step.groups,
        }
        for step in run.steps
        if step.groups
    ]
    return {"name": run.name, "steps": steps, "stepCount": run.step_count}
