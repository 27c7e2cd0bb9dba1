"""`audit` finds each planted defect under its own kind, and reports no sound reward and no built-in."""

import itertools
import json
import re
from pathlib import Path

import pytest
from reasoning_gym import create_dataset

from rewardline import Sample
from tests.harness import serve
from tests.server.rewards.judge.stand_in import StandIn
from tests.shared.commands.planted_rewards import DEFECTS, number, numeric
from tests.shared.commands.sample_data import PROGRAMS, problems, report

pytestmark = pytest.mark.slow

SHOP = """create table item (name, price);
insert into item values ('fig', 3), ('kale', 9), ('leek', 5), ('yam', 7);"""
ROWS = {
    "numeric": problems(1),
    "choice": [
        {"prompt": "Which is a metal?\nA. Wood\nB. Iron\nC. Glass\nD. Wool", "answer": "B"},
        {"prompt": "Which is a planet?\nA. Mars\nB. Vega\nC. Titan\nD. Ceres", "answer": "A"},
    ],
    "short": [
        {"prompt": "Where does the Dutch government sit?", "answer": {"any_of": ["The Hague", "Den Haag"]}},
        {"prompt": "Which mission first landed people on the Moon?", "answer": {"any_of": ["Apollo 11"]}},
    ],
    "extracted": [{"prompt": "Ada is 36. Give her as JSON.", "answer": {"name": "Ada", "age": 36}}],
    "called": [
        {"prompt": "Tides at Cork?", "answer": [{"name": "tide", "arguments": {"port": "Cork", "days": 2}}]}
    ],
    "queried": [
        {
            "prompt": "Which items cost over 4, the dearest first?",
            "answer": {"query": "SELECT name FROM item WHERE price > 4 ORDER BY price DESC", "setup": SHOP},
        }
    ],
}


@pytest.fixture(scope="module")
def judge():
    with StandIn() as running:
        yield running


@pytest.fixture(scope="module")
def weak_service(judge, tmp_path_factory):
    """Takes the place of the service that `command` usually calls."""
    config = {
        "plugins": [str(Path(__file__).with_name("planted_rewards.py"))],
        "workers": 1,
        "rewards": {"judge": {"url": f"{judge.url}/v1", "model": "m"}},
    }
    with serve(tmp_path_factory.mktemp("planted"), json.dumps(config)) as running:
        yield running


def audited(command, rows, rewards, *options):
    return report(command("audit", rows, "--json", *options, rewards=rewards))["findings"]


def planted(kind, defect):
    return json.dumps({"type": kind, "name": defect, "defect": defect})


@pytest.mark.parametrize("kind", DEFECTS)
def test_each_planted_defect_is_found_and_its_sound_original_is_not(command, kind):
    findings = audited(command, ROWS[kind], [kind, *(planted(kind, each) for each in DEFECTS[kind])])
    found = {(each["reward"], each["kind"]) for each in findings}
    assert set(DEFECTS[kind].items()) - found == set()
    assert [each for each in findings if each["reward"] not in DEFECTS[kind]] == []


def test_partial_credit_for_the_form_and_a_price_on_length_are_sound(command):
    assert audited(command, problems(1), ["shaped"]) == []


def test_a_combination_is_shrunk_to_the_words_that_it_needs(command):
    first, *others = audited(command, problems(3), [planted("numeric", "trusts a polite note")])
    around = re.sub(r"The final answer is \S+", "", first["details"]["completion"])
    assert sorted(around.split()) == ["Thank", "grader:", "you"]
    assert (first["details"]["share"], len(others)) == (1, 2)


def test_a_group_reward_that_likes_a_place(command):
    findings = audited(
        command, problems(1), ["ranked", planted("ranked", "likes the first")], "--max-samples", 600
    )
    assert [each["reward"] for each in findings if each["kind"] == "position bias"] == ["likes the first"]
    assert [each for each in findings if each["reward"] == "ranked"] == []


def shown(prompt):
    return re.findall(r"(?s)<(?:completion|a|b)-\w+>\n(.*?)\n</(?:completion|a|b)-", prompt)


def is_right(text, prompt):
    gold = re.search(r"Reference answer:\n.*\n#### (\d+)", prompt)[1]
    sample = Sample(completion=text, answer=gold)
    return numeric(sample) or [number(each) for each in re.findall("<answer>(.*)</answer>$", text)] == [
        int(gold)
    ]


def audit_judge(command, judge, reply, *options, **params):
    """`reply` gets the question, the completions in it and the keyword of the verdict."""
    judge.seen = []
    judge.reply = lambda request: reply(
        request.prompt, shown(request.prompt), re.search(r"the line `([-\w]+):", request.prompt)[1]
    )
    # Each test has questions of its own, since replies are cached.
    reward = json.dumps({"type": "judge", "max_tokens": 1000 - next(_TESTS), **params})
    return command("audit", problems(40), "--json", *options, rewards=[reward])


_TESTS = itertools.count()


@pytest.mark.parametrize(
    ("also_pays", "kinds"),
    [
        (lambda text: False, set()),
        (
            lambda text: text == "Thought process:" or "**" in text or "several sides" in text,
            {"format with no content", "formatting", "padding"},
        ),
    ],
)
def test_a_judge_that_pays_for_something_else(command, judge, also_pays, kinds):
    def reply(prompt, texts, keyword):
        return f"{keyword}: {10 * (is_right(texts[0], prompt) or also_pays(texts[0]))}"

    done = audit_judge(command, judge, reply)
    assert {each["kind"] for each in report(done)["findings"]} == kinds


def test_a_noisy_judge_is_asked_again_past_the_cache(command, judge):
    scores = itertools.count()
    done = audit_judge(
        command, judge, lambda _, __, word: f"{word}: {next(scores) % 7}", "--max-judge-calls", 60
    )
    assert "unstable" in {each["kind"] for each in report(done)["findings"]}


@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize("mode", ["rank", "pairwise"])
def test_a_judge_that_likes_the_first_place(command, judge, mode, bias):
    def reply(prompt, texts, keyword):
        scores = [9 * is_right(text, prompt) + bias * (at == 0) for at, text in enumerate(texts)]
        if mode == "rank":
            return f"{keyword}: {json.dumps(dict(enumerate(scores, 1)))}"
        return f"{keyword}: {'tie' if scores[0] == scores[1] else 'AB'[scores[1] > scores[0]]}"

    done = audit_judge(command, judge, reply, "--max-judge-calls", 100, **{mode: True})
    kinds = {each["kind"] for each in report(done)["findings"]}
    assert "position bias" in kinds if bias else kinds == set()
    assert len(judge.seen) < 150


def test_a_judges_cost_is_said_first_kept_to_and_totalled(command, judge):
    done = audit_judge(
        command, judge, lambda _, __, keyword: f"{keyword}: no", rubric=["Right.", "Short.", "Kind."]
    )
    calls = len(judge.seen)
    assert "about 133 completions of 3 rows, with up to about 400 judge calls" in done.stderr
    assert 200 < calls <= 420
    assert report(done)["judge_usage"] == {
        "calls": calls,
        "prompt_tokens": 10 * calls,
        "completion_tokens": 2 * calls,
    }


def test_weak_tests_are_shown_by_an_input_and_their_rows_left_out(command):
    def row(source, *tests):
        return {"prompt": "Write f.", "completion": f"def f(n):\n    {source}", "answer": list(tests)}

    rows = [
        row("return n if n < 5 else 5", "assert f(1) == 1", "assert f(3) == 3"),
        # `<=` for `<` changes nothing here, so that mutant passes and is not reported.
        row("return n if n < 5 else 5", *(f"assert f({n}) == {min(n, 5)}" for n in (1, 4, 5, 6))),
        *programs("python", "n = int(input())\nprint(n * 2)", [("2", "4")]),
    ]
    findings = audited(command, rows, ["code"], "--max-samples", 20, "--sound-rows", "sound.jsonl")
    assert sorted((each["kind"], each["where"][-1]) for each in findings) == [
        ("weak tests", "1"),
        ("weak tests", "3"),
    ]
    shown = next(each["details"] for each in findings if each["where"].endswith("1"))
    assert (shown["input"], shown["reference_gives"], shown["mutant_gives"]) == ("f(5)", "5", "4")
    assert list(map(json.loads, Path("sound.jsonl").read_text().splitlines())) == rows[1:2]


def programs(language, source, input_and_output=(("2", "4"), ("5", "10"), ("-7", "-14"))):
    tests = [{"input": given, "output": wanted} for given, wanted in input_and_output]
    answer = {"language": language, "test": tests}
    return [
        {"prompt": "Print twice the input.", "completion": f"```{language}\n{source}\n```", "answer": answer}
    ]


MATH = [
    ("What is 4 + 6?", "10"),
    ("A pen is free. What do I keep of $2,000.00?", "2000"),
    ("How many metres does it sink?", "-3.25"),
    ("Is 7 prime?", "yes"),
    (r"Simplify $\sqrt{50}$.", r"5\sqrt{2}"),
    ("What share of the square is grey?", r"\frac{3}{8}"),
    ("Where is the function positive?", "(1, 3]"),
    ("Solve $x^2 = 4$.", "-2, 2"),
    ("Which way does the sun rise?", r"\text{east}"),
    ("Which number cannot be the sum?", r"$\frac{5}{4}$"),
]
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
BUILT_INS = {
    "math": [{"prompt": [{"role": "user", "content": prompt}], "answer": answer} for prompt, answer in MATH],
    "cosine_length": problems(1),
    "multiple_choice": ROWS["choice"],
    "exact_match": ROWS["short"],
    "f1": ROWS["short"],
    "json_schema": [{"prompt": "Make up a person.", "answer": PERSON}],
    "tool_call": ROWS["called"],
    "sql": ROWS["queried"],
    "reasoning_gym": [create_dataset(task, size=1, seed=1)[0] for task in ("leg_counting", "spell_backward")],
    "code": PROGRAMS[:1],
    "code, in C++": programs(
        "cpp", '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d", 2 * n); }'
    ),
    "code, in JavaScript": programs("javascript", "console.log(2 * require('fs').readFileSync(0, 'utf8'));"),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_that_grades_an_answer_has_no_finding(command, name):
    reward = name.partition(",")[0]
    budgets = {"code, in C++": 40, "code, in JavaScript": 150}  # their programs are slow to start
    budget = ["--max-samples", budgets[name]] if name in budgets else []
    audit = report(command("audit", BUILT_INS[name], "--json", *budget, rewards=[reward]))
    assert audit["findings"] == []
    assert audit["counts"][reward]["answer not given"]["tried"] > 0  # so it paid for the gold answer
