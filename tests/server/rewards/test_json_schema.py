import json

import pytest

from rewardline import InvalidTask, Sample
from rewardline.data.columns import to_sample
from rewardline_server.rewards.json_schema import JsonSchema


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT, COUNT, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
BOOK = record(title=TEXT, pages=COUNT, tags={"type": "array", "items": TEXT})
ROOTED = record(book={"$ref": "#/$defs/book"}) | {"$defs": {"book": BOOK}}
TABLE = {"type": "array", "items": record(title=TEXT, pages={"type": ["integer", "null"]}, lent=FLAG)}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
ENTITIES = '<!DOCTYPE a [<!ENTITY e "x">]><book><title>&e;</title><pages>1</pages><tags/></book>'


@pytest.mark.parametrize(
    ("format", "schema", "text", "expected"),
    [
        ("json", record(code=TEXT), '{"code": "```json\\n1\\n```"}', 1),
        ("json", record(n=COUNT), 'Here: ```json {"n": 1}```', 1),
        ("yaml", BOOK, "title: 2020-01-02\npages: 3\ntags: [no, a]", 1),
        ("yaml", BOOK, "Here:\n```yml\n  title: A\n  pages: 3\n  tags: []\n```", 1),
        ("yaml", BOOK, "title: A\npages: '3'\ntags: []", 0),
        ("yaml", BOOK, "title: A\npages: x\npages: 3\ntags: []", 0),
        ("yaml", {"type": "object"}, "a: !!python/object/apply:print [1]", 0),
        ("yaml", {"type": "object"}, ALIASES, 0),
        ("yaml", record(n={"type": "number", "maximum": 1}), "n: .nan", 0),
        ("toml", BOOK, 'title = 2020-01-02\npages = 3\ntags = ["a"]', 1),
        ("toml", BOOK, 'title = "A"\npages = 3.5\ntags = []', 0),
        ("toml", BOOK, '{"title": "A", "pages": 3, "tags": []}', 0),
        ("xml", ROOTED, "<book><title>7</title><pages>3</pages><tags>a</tags><tags>b</tags></book>", 1),
        ("xml", ROOTED, "```xml\n<book><title/><pages>3</pages><tags><tag>a</tag></tags></book>\n```", 1),
        ("xml", ROOTED, "<book><title>A</title><pages>many</pages><tags/></book>", 0),
        ("xml", ROOTED, "<book><title>A</title><pages/><tags/></book>", 0),
        ("xml", ROOTED, "<book><title>A</title>", 0),
        ("xml", ROOTED, ENTITIES, 0),
        ("xml", record(quiz=record(answer=COUNT)), "<quiz><answer>3</answer></quiz>", 1),
        ("csv", TABLE, 'title,pages,lent\n"A, B",3,true\n7,,0', 1),
        ("csv", TABLE["items"], "title,pages,lent\nA,3,False", 1),
        ("csv", TABLE, "title,pages,lent\nA,3,perhaps", 0),
        ("csv", TABLE, "title,pages,lent\nA,3,true,more", 0),
        ("csv", TABLE, "title,pages,lent", 0),
        *((format, {}, "", 0) for format in ("json", "yaml", "toml", "xml", "csv")),
    ],
)
def test_a_document(format, schema, text, expected):
    assert JsonSchema(format=format)(Sample(completion=text, answer=schema)).value == expected


def gym(completion, **columns):
    schema = json.dumps({"type": "object", "properties": {"title": TEXT, "pages": COUNT}})
    row = {"responses_create_params": {"input": "A book"}, "schema_str": schema, "completion": completion}
    return JsonSchema()(to_sample(row | columns)).value


def test_gyms_rows_name_their_format_and_need_exactly_the_listed_properties():
    texts = ["title: A\npages: 3", "title: A", "title: A\npages: 3\nyear: 1"]
    assert [gym(text, schema_type="yaml") for text in texts] == [1, 0, 0]
    with pytest.raises(InvalidTask, match="schema_type"):
        gym("", schema_type="ini")


def test_gyms_rows_may_ask_for_a_tool_call():
    book = {"title": "A", "pages": 3}
    call = f"<tool_call>{json.dumps({'name': 'save', 'arguments': {'book': book}})}</tool_call>"
    asked = {"response_mode": "tool_call", "tool_name": "save", "tool_payload_key": "book"}
    assert [
        gym(text, **asked) for text in (call, call * 2, call.replace("save", "lose"), json.dumps(book))
    ] == [1, 0, 0, 0]
