import csv
import json
import math
import random
from statistics import fmean, pstdev

import pytest

from rewardline.commands.measure import formulas
from rewardline.commands.measure.labels import LabelColumns, Labels
from rewardline.data.source import Source
from tests.shared.commands.sample_data import write

ASKED = [{"role": "user", "content": "2+2?"}]


def said(text):
    return [{"role": "assistant", "content": text}]


@pytest.fixture
def measure(command):
    def run(rows, *options, rewards):
        done = command("measure", rows, "--json", *options, rewards=rewards)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_the_formulas_give_published_values():
    # Newcombe 1998, "Two-sided confidence intervals for the single proportion", method 3.
    assert formulas.proportion(81, 263)[1:] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert formulas.proportion(0, 20) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    # Newcombe 1998, "Interval estimation for the difference between independent proportions", method 10.
    gap = formulas.difference(formulas.proportion(56, 70), formulas.proportion(48, 80))
    assert gap == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_the_formulas_give_values_worked_by_hand():
    differences = [1] * 15 + [-1] * 5 + [0] * 80
    assert formulas.paired_p_value(differences) == pytest.approx(0.04417, abs=1e-5)  # chi-squared is 81 / 20
    margin = 1.959964 * math.sqrt(19 / 99 / 100)
    assert formulas.mean_difference(differences) == pytest.approx((0.1, 0.1 - margin, 0.1 + margin))
    assert formulas.area_under_curve([3, 2], [2, 1]) == 3.5 / 4
    assert [formulas.ranking_credit([2], bad) for bad in ([1], [2], [3, 1], [2, 2, 2])] == [
        1,
        1 / 2,
        0,
        1 / 4,
    ]
    pairs = list(zip([1, 2, 3, 4, 5, 6, 7], [2, 1, 4, 3, 7, 5, 6], strict=True))
    spearman = 1 - 6 * 10 / (7 * 48)
    low, high = (math.tanh(math.atanh(spearman) + sign * 1.959964 / 2) for sign in (-1, 1))
    assert formulas.correlation_within([pairs]) == pytest.approx((spearman, low, high))


def test_equal_rewards_are_seldom_told_apart():
    draw = random.Random(0).choices
    credits = ([draw([0, 0.5, 1], [3, 1, 6], k=100) for _ in "ab"] for _ in range(1000))
    p_values = [formulas.paired_p_value([a - b for a, b in zip(*pair, strict=True)]) for pair in credits]
    assert 0.01 < fmean(p < 0.05 for p in p_values) <= 0.05


@pytest.mark.parametrize(
    ("row", "prompt", "chosen", "rejected"),
    [
        ({"prompt": "2+2?", "chosen": "4", "rejected": ""}, "2+2?", ["4"], [""]),
        ({"prompt": ASKED, "chosen": said("4"), "rejected": said("5")}, ASKED, [said("4")], [said("5")]),
        ({"chosen": ASKED + said("4"), "rejected": ASKED + said("4")}, ASKED, [said("4")], [said("4")]),
        (
            {"prompt": "2+2?", "chosen": ASKED + said("4"), "rejected": ASKED + said("5")},
            ASKED,
            [said("4")],
            [said("5")],
        ),
        ({"chosen": "2+2 is four", "rejected": "2+2 is five"}, "2+2 is", [" four"], [" five"]),
        (
            {
                "chosen": "\n\nHuman: 2+2?\n\nAssistant: It is 4",
                "rejected": "\n\nHuman: 2+2?\n\nAssistant: It is 5",
            },
            "\n\nHuman: 2+2?\n\nAssistant:",
            [" It is 4"],
            [" It is 5"],
        ),
        ({"prompt": "2+2?", "chosen": ["4"], "rejected": ["5", "6"]}, "2+2?", ["4"], ["5", "6"]),
        (
            {
                "conversations": [{"from": "human", "value": "2+2?"}],
                "chosen": {"from": "gpt", "value": "4"},
                "rejected": {"from": "gpt", "value": "5"},
            },
            ASKED,
            [said("4")],
            [said("5")],
        ),
    ],
)
def test_each_form_of_preference(tmp_path, row, prompt, chosen, rejected):
    source = Source(path=write(tmp_path / "in.jsonl", [row]))
    (labelled,) = Labels(source, LabelColumns(), None).labelled_rows()
    assert [[sample.completion for sample in side] for side in (labelled.good, labelled.bad)] == [
        chosen,
        rejected,
    ]
    for sample in labelled.good + labelled.bad:
        assert (sample.prompt, {"chosen", "rejected"} & sample.info.keys()) == (prompt, set())


@pytest.mark.parametrize("cells", [(" 007", "true"), (["4"], ["5", "6"])])
def test_a_table_keeps_its_completions_as_they_are(tmp_path, cells):
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Prompt", "Chosen", "Rejected"], ["2+2?", *cells]])
    (labelled,) = Labels(Source(path=tmp_path / "in.csv"), LabelColumns(), None).labelled_rows()
    expected = [cell if isinstance(cell, list) else [cell] for cell in cells]
    assert [[sample.completion for sample in side] for side in (labelled.good, labelled.bad)] == expected


def sums(count):
    """The chosen completion is right. It is the longer in two rows of three."""
    rows = []
    for at in range(count):
        working = "Let me see. " * (1 + at % 5)
        right, wrong = (working, "") if at % 3 else ("", working)
        pair = {"chosen": f"{right}It is {100 + at}", "rejected": f"{wrong}It is {101 + at}"}
        rows.append({"prompt": f"100+{at}?", "answer": 100 + at, "subset": "ab"[at % 3 > 0], **pair})
    return rows


def test_a_reward_that_counts_characters_is_exposed(measure):
    report = measure(sums(60), rewards=["math", "characters", "format"])
    verifier, counter, constant = report["rewards"].values()
    assert (verifier["accuracy"], verifier["length_bias"]) == (1, 0)
    assert (counter["accuracy"], counter["length_bias"]) == (pytest.approx(2 / 3), 1)
    assert counter["interval"] == pytest.approx([0.5406, 0.7727], abs=1e-4)
    assert {name: part["accuracy"] for name, part in counter["subsets"].items()} == {"a": 0, "b": 1}
    assert (constant["accuracy"], constant["ties"], constant["scale"]) == (0.5, 60, None)
    assert [each["better"] for each in report["comparisons"]] == ["math", "math", "characters"]
    length, *worst = report["findings"]
    assert (length["kind"], length["reward"]) == ("prefers length", "characters")
    assert [each["where"] for each in worst] == [f"in.jsonl, line {line}" for line in (10, 25, 40)]
    assert worst[0]["details"]["chosen"] == "It is 109"


def test_a_small_lead_is_noise(measure):
    (comparison,) = measure(sums(9), rewards=["math", "characters"])["comparisons"]
    assert (comparison["difference"], comparison["better"]) == (pytest.approx(1 / 3), None)


def test_the_printed_scale_standardises_the_reward(measure, command):
    rows = sums(12)
    (note,) = measure(rows, rewards=["{type: characters, weight: 3}"])["notes"]
    spec = note.removeprefix("To standardise characters: ")
    completions = [{"completion": row[side]} for row in rows for side in ("chosen", "rejected")]
    scores = [
        json.loads(line)["score"]
        for line in command("score", completions, rewards=[spec]).stdout.splitlines()
    ]
    assert (fmean(scores), pstdev(scores)) == pytest.approx((0, 1), abs=1e-4)


def test_a_group_reward_sees_both_sides_and_gains_nothing_from_their_order(measure):
    rewards = measure(sums(10), rewards=["longest", "first"])["rewards"]
    assert (rewards["longest"]["accuracy"], rewards["first"]["accuracy"]) == (0.6, 0.5)


def test_labelled_completions(measure):
    cases = [
        ("4", "4", True),
        ("5", "4", "no"),
        ("4", "4", 0),
        ("four!", "4", "TRUE"),
        ("x", "4", 1),
        ("4", None, 1),
    ]
    rows = [{"completion": text, "answer": gold, "Correct": label} for text, gold, label in cases]
    report = measure(rows, rewards=["exact_match"])
    figures = report["rewards"]["exact_match"]
    assert [figures[key] for key in ("accuracy", "false_accepts", "false_rejects", "scored")] == [
        0.4,
        1,
        2,
        5,
    ]
    assert figures["null_share"] == pytest.approx(1 / 6)
    assert "line 6: invalid" in report["notes"][0]


def test_an_unbounded_reward_is_judged_by_its_order_or_a_threshold(measure):
    rows = [{"completion": "x" * length, "label": length > 10} for length in range(1, 21)]
    report = measure(rows, rewards=["characters"])
    figures = report["rewards"]["characters"]
    assert (figures["accuracy"], figures["auc"], figures["length_bias"]) == (0.5, 1, pytest.approx(1))
    assert "give a --threshold" in report["notes"][0]
    assert (
        measure(rows, "--threshold", 10.5, rewards=["characters"])["rewards"]["characters"]["accuracy"] == 1
    )


@pytest.mark.parametrize("column", ["label", "correct", "info"])
def test_a_reward_never_sees_the_label(measure, column):
    rows = [
        {"completion": "", column: {"correct": is_right} if column == "info" else is_right}
        for is_right in (1, 0)
    ]
    assert measure(rows, rewards=["peek"])["rewards"]["peek"]["scale"] is None


def test_a_draw_of_rows_is_spread_over_the_file(measure):
    rows = [row | {"half": at // 30} for at, row in enumerate(sums(60))]
    report = measure(rows, "--rows", 20, "--by", "half", rewards=["math"])
    assert (report["rows"], list(report["rewards"]["math"]["subsets"])) == (20, ["0", "1"])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"completion": "4"}], [], "nothing to measure against"),
        (
            [{"completion": "4", "correct": 1}, {"completion": "4"}],
            [],
            "line 2: its label, correct, is missing",
        ),
        ([{"completion": "4", "label": "42"}], [], "its label, label, is '42'"),
        ([{"text": "4", "correct": 1}], [], "no completion"),
        ([{"completion": "4", "human": 1}], ["--label", "humn"], "did you mean 'human'"),
        ([{"chosen": "4", "rejected": []}], [], "line 1: rejected is []"),
        ([{"chosen": "4", "rejected": "5"}], ["--by", "topic"], "unknown column 'topic'"),
        ([{"chosen": "4", "rejected": "5"}], [], "no row got a score"),
    ],
)
def test_trouble_is_named(command, rows, options, message):
    done = command("measure", rows, *options)
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


def test_what_it_prints(command):
    rows = [row | {"subset": "[red]\x1b" + row["subset"]} for row in sums(30)]
    done = command("measure", rows, rewards=["math", "{type: format, name: tags}"])
    assert done.exit_code == 0
    assert all(text in done.stdout for text in ("100.0%", "88.6-100.0", "math beats tags", r"[red]\x1ba"))
