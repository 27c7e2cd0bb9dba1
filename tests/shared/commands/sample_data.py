"""Rows for the file commands, and a reader of their reports."""

import json


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def report(done):
    """The JSON of `check`, `audit` or `diff`, whose exit code must say whether it has findings."""
    assert done.stdout, done.stderr
    content = json.loads(done.stdout)
    assert done.exit_code == bool(content["findings"])
    return content


def problems(count, start=0):
    """Word problems in GSM8K's layout."""
    things = ["pears", "stamps", "bolts", "kites", "mugs", "reeds", "tiles"]
    rows = []
    for at in range(start, start + count):
        had, more, thing = 23 + 7 * at, 11 + at % 13, things[at % 7]
        question = (
            f"A shop holds {had} {thing} on Monday morning. A van then brings {more} more {thing} from the "
            f"depot, and none of the {had} are sold. How many {thing} are in the shop now?"
        )
        rows.append(
            {"question": question, "answer": f"{had} + {more} = {had + more} {thing}.\n#### {had + more}"}
        )
    return rows


PROGRAMS = [
    {
        "prompt": "Write double(n).",
        "completion": "```python\ndef double(n):\n    return 2 * n\n```",
        "answer": ["assert double(2) == 4", "assert double(5) == 10"],
    },
    {
        "prompt": "Write a function that gives the last letter.",
        "completion": "```python\ndef last(word):\n    return word[-1]\n```",
        "answer": ["assert last('ab') == 'b'"],
    },
]
