import pytest

from rewardline import Sample
from rewardline_server.rewards.answers import find_code


def codes(completion, prompt=None):
    blocks = find_code(Sample(completion=completion, prompt=prompt), ("python", "py"))
    return [block.code.strip("\n") for block in blocks]


@pytest.mark.parametrize(
    "completion",
    [
        "x = 1",
        "```python\nx = 1\n```",
        "Here: ```Python\nx = 1```",
        "~~~python\nx = 1\n~~~",
        '```python title="a.py"\nx = 1\n```',
        "```python x = 1 ```",
        "```x = 1```",
        "```python x = 1\n```",
        "1. So:\n   ```py\n   x = 1\n   ```",
        "```python\nx = 1\n```\nIt prints:\n```text\n1\n```",
        "```\nx = 1\n```\nRun it:\n```bash\npython a.py\n```",
        "```python\nx = 1\n```\n```python\n```",
        "```python\nx = 1\n```\n```",
        "I will use a ```python fence, as asked.\n```python\nx = 1\n```",
        "It goes in ```python``` fences.\n```python\nx = 1\n```",
        "```\nx = 1\n```\nThen ```print(x)``` shows it.",
        "<answer>```python\nx = 1\n```</answer>",
        "It goes in <answer></answer>.\n<answer>x = 1</answer>",
        "Here it is:\n```\nx = 1",
        "x = 1\n```",
        "```python\nx = 2\n```\nNo wait, that is wrong.\n```python\nx = 1\n```",
        "```python\nx = 1\n```\nThis would be wrong:\n```python\nx = 2\n```",
        "```python\nx = 1\n```\nActually, it is O(1).",
        "The first was wrong, so here is the fix:\n```python\nx = 1\n```",
        "x = 1\n```\nThis sets x.",
    ],
)
def test_the_code_is_found(completion):
    assert codes(completion) == ["x = 1"]


@pytest.mark.parametrize(
    "completion",
    [
        "",
        "<think>x = 1",
        "```python\nx = 1\n```\nNo wait, that is wrong.",
        "<answer>x = 1</answer><answer>x = 2</answer>",
        "```python\nx = 1\n```\nBetter:\n```python\n",
    ],
)
def test_no_code_is_found(completion):
    assert codes(completion) == []


@pytest.mark.parametrize("prompt", ["Set x.\n```python\n", [{"role": "assistant", "content": "```python"}]])
def test_the_prompt_may_open_the_fence(prompt):
    assert codes("x = 1\n```\nUse it so:\n```python\nprint(x)\n```", prompt) == ["x = 1", "print(x)"]
    assert codes("Sure:\n```python\nx = 1\n```", prompt) == ["x = 1"]


@pytest.mark.parametrize("completion", ["    return 1\n```", "def f():\n    return 1\n```"])
def test_the_prompt_may_start_the_code(completion):
    assert codes(completion, "```python\ndef f():\n") == ["def f():\n    return 1"]


def test_an_answer_element_belongs_to_its_document():
    assert codes("<quiz><answer>1</answer></quiz>") == ["<quiz><answer>1</answer></quiz>"]


def test_the_first_of_the_given_tags_that_occurs_holds_the_answer():
    def query(completion):
        return [block.code for block in find_code(Sample(completion=completion), tags=("solution", "sql"))]

    assert query("<sql>a</sql> <solution>```sql\nb\n```</solution>\n```\nc\n```") == ["b"]
    assert query("<sql>a</sql>") == ["a"]
    assert query("<solution>a</solution> <solution>b</solution>") == []


def test_tags_in_a_string_belong_to_the_code():
    assert codes('print("<answer>1</answer>")') == ['print("<answer>1</answer>")']


@pytest.mark.parametrize(
    ("completion", "code"),
    [
        ("Final answer: SELECT a\nFROM t;", "SELECT a\nFROM t;"),
        ("It is in t. **Answer:** `SELECT a FROM t`", "SELECT a FROM t"),
        ('Hm.\n### Answer\n{\n  "answer": 1\n}\n\nHope it helps.', '{\n  "answer": 1\n}'),
        ('The answer is {"n": 1}.', '{"n": 1}'),
        ('答案：{"n": 1}', '{"n": 1}'),
        ("Answer:\ndef f():\n    pass\n\nf()", "def f():\n    pass\n\nf()"),
        ("Answer: SELECT a\nNo wait, that is wrong.", None),
    ],
)
def test_a_labelled_line_holds_the_code(completion, code):
    assert codes(completion) == ([code] if code else [])


@pytest.mark.parametrize(
    "completion",
    [
        'Sure!\n{"n": 1}',
        '{\n"Answer": {"n": 1}\n}',
        "answer: int = 1",
        "# Answer: 1\nx = 1",
        "SELECT a -- Answer: a\nFROM t",
        '"""\nAnswer: 1\n"""',
    ],
)
def test_a_label_in_the_code_belongs_to_it(completion):
    assert codes(completion) == [completion]


def test_a_label_in_yaml_is_a_key():
    assert find_code(Sample(completion="Answer: 1"), ["yaml"])[0].code == "Answer: 1"


def test_a_tagged_query_is_the_only_guess_even_if_it_ends_in_a_quote():
    completion = "<answer>SELECT 'a'</answer>\n```sql\nSELECT b\n```"
    assert [block.code for block in find_code(Sample(completion=completion), ["sql"], ["answer"])] == [
        "SELECT 'a'"
    ]
