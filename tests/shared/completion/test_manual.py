"""The examples in docs/reading.md and docs/rewards.md print what their comments say."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize("page", ["reading.md", "rewards.md"])
def test_the_opening_example(service, capsys, page):
    example = re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]
    exec(example.replace("http://127.0.0.1:8400", service.url), {})
    assert capsys.readouterr().out == example.rpartition("  # ")[2]
