"""The manual's examples give what it says they give."""

import json
import re
from pathlib import Path

import pytest

from rewardline.internal.config import parse_yaml
from tests.harness import run, serve

ROOT = Path(__file__).parents[1]
REWARDS = (ROOT / "docs/rewards.md").read_text()
EXAMPLES = re.findall(r"^\| \S+ \| `(.+?)` \| `(.+?)` \| (?:`(.+?)` )?\| (\S+) \|$", REWARDS, re.MULTILINE)


def test_the_table_of_rewards(service):
    assert len(EXAMPLES) >= 12
    for reward, completion, answer, score in EXAMPLES:
        sample = {"completion": completion, "answer": json.loads(answer or "null")}
        assert service.scores(parse_yaml(reward), sample) == [float(score)], reward


@pytest.mark.slow
def test_the_composition_example(tmp_path):
    sample = {
        "completion": "<think>a</think><answer>1/2</answer>",
        "answer": "0.5",
        "info": {"data_source": "gsm8k"},
    }
    with serve(tmp_path, re.search(r"## Composition.*?```yaml(.*?)```", REWARDS, re.DOTALL)[1]) as service:
        assert service.scores("total", sample) == [1]


@pytest.mark.slow
def test_the_example_service(tmp_path):
    config = (ROOT / "examples/service.yaml").read_text().replace("my_rewards", f"{ROOT}/examples/my_rewards")
    with serve(tmp_path, config) as service:
        assert service.scores(["math", "short", "ends_with_period"], {"completion": "4.", "answer": 4}) == [
            pytest.approx(2.1)
        ]


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_version():
    assert run("--version").stdout.split()[0] == "rewardline"
