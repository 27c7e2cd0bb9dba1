from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.shared.commands.sample_data import PROGRAMS, problems, report, write
from tests.shared.data.published import LAYOUTS


def found(done):
    return {(int(each["where"].split()[-1]), each["kind"]) for each in report(done)["findings"]}


@pytest.mark.slow
def test_a_sound_file_passes(command):
    write(Path("test.jsonl"), problems(20, start=150))
    done = command("check", problems(150), "--eval", "test.jsonl", rewards=["math", "format"])
    assert (done.exit_code, done.stdout.endswith("No findings.\n")) == (0, True)
    assert "prompt = question; answer = answer" in done.stderr


def test_each_planted_fault_is_found_and_nothing_else(command):
    rows, held_out = problems(150), problems(20, start=150)
    write(Path("test.jsonl"), held_out)
    working = rows[0]["answer"].rpartition("####")[0]
    planted = {
        2: ({"answer": working + "#### "}, "unreadable answer"),
        3: ({"answer": None}, "unreadable answer"),
        4: ({"answer": "#### 1/0"}, "unreadable answer"),
        5: ({"answer": working + "#### 35"}, "suspect answer"),
        6: ({"answer": "TODO"}, "suspect answer"),
        7: ({"answer": "2-Jan"}, "unreadable answer"),
        8: ({"answer": "The shop has 75 and gets 18, so it has 93 in the end."}, "unreadable answer"),
        9: ({"question": " "}, "empty prompt"),
        10: ({"solution": "So there are 4."}, "reference fails"),
        140: (rows[0], "duplicate prompt"),
        141: (
            {"question": rows[0]["question"].upper().replace(" ", "  "), "answer": "34.0"},
            "duplicate prompt",
        ),
        142: ({"question": rows[0]["question"], "answer": 43}, "conflicting answers"),
        143: (held_out[3], "overlap with evaluation"),
        144: (
            held_out[4] | {"question": f"Solve: {held_out[4]['question']} Box it."},
            "overlap with evaluation",
        ),
    }
    for line, (change, _) in planted.items():
        rows[line - 1] = rows[line - 1] | change
    assert found(command("check", rows, "--eval", "test.jsonl", "--json")) == {
        (line, kind) for line, (_, kind) in planted.items()
    }


@pytest.mark.slow
def test_an_answer_that_the_reward_can_never_match(command):
    rows = [*problems(40), {"question": "Half of 5?", "answer": "2.5"}]
    assert found(command("check", rows, "--json", rewards=["final_number"])) == {
        (41, "answer does not score itself")
    }
    worked = report(command("check", problems(3), "--json", rewards=["exact_match"]))
    assert worked["counts"]["answer does not score itself"] == 3


def test_a_verifier_that_reads_another_column(command):
    rows = [{"prompt": f"Twice {n}?", "answer": str(2 * n), "truth": 2 * n} for n in range(11, 15)]
    rows[2]["answer"] = "27"
    assert found(command("check", rows, "--json", rewards=["reads_info"])) == {
        (3, "answer does not score itself")
    }


def test_a_reward_with_a_form_of_its_own(command):
    untested = report(command("check", problems(3), "--json", rewards=["own_form"]))
    assert "--template" in untested["notes"][0]
    tested = report(
        command("check", problems(3), "--json", "--template", "FINAL<{answer}>", rewards=["own_form"])
    )
    assert (tested["findings"], tested["notes"]) == ([], [])


def test_programs_and_their_tests(command):
    double = PROGRAMS[0]
    rows = [
        *PROGRAMS,
        double | {"prompt": "a", "answer": ["assert double(2) == 4", "assert double(3) == 7"]},
        double | {"prompt": "b", "answer": ["assert double(2) =="]},
        {"prompt": "c", "answer": []},
        {"prompt": "d", "answer": {"inputs": ["1"], "outputs": [""]}},
    ]
    assert found(command("check", rows, "--json", rewards=["{type: code, fraction: true}"])) == {
        (3, "reference fails"),
        (4, "unreadable answer"),
        (5, "unreadable answer"),
        (6, "tests need no solution"),
    }


def test_rows_that_no_reward_covers(command):
    rows = [row | {"source": source} for row, source in zip(problems(2), "ab", strict=True)]
    done = command("check", rows, "--json", rewards=["{type: math, when: {source: a}}"])
    assert found(done) == {(2, "no reward applies")}


@pytest.mark.parametrize(
    ("reward", "name"),
    [
        ("{type: format, when: {sorce: a}}", "format"),
        ("{type: sum, rewards: [repetition, {type: format, when: {source: b}}]}", "sum/format"),
    ],
)
def test_a_reward_that_applies_to_no_row(command, reward, name):
    rows = [row | {"source": "a"} for row in problems(2)]
    (finding,) = report(command("check", rows, "--json", rewards=["math", reward]))["findings"]
    assert (finding["kind"], finding["reward"]) == ("reward applies to no row", name)


def test_a_prompt_with_other_tools_is_another_task(command):
    rows = [{"prompt": "2+2?", "answer": 4, "tools": [{"name": name}]} for name in ("add", "sum", "add")]
    assert found(command("check", rows, "--json")) == {(3, "duplicate prompt")}


def test_ratios_are_sound_answers(command):
    golds = ["1:1", "3:3", r"\frac{1}{11}", r"\frac{2}{22}", "1/2", "0", "x_1 = 5", "7-7"]
    rows = [{"prompt": f"Task {at}", "answer": gold} for at, gold in enumerate(golds)]
    assert found(command("check", rows, "--json")) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_published_layout_passes_only_with_its_own_reward(command, name):
    own, task, _, _ = LAYOUTS[name]
    assert found(command("check", [task], "--json", rewards=[own, "format"])) == set()
    also_read_by = "math" if name == "BIG-Bench" else None  # its layout fits any task, and `math` reads "(B)"
    # A number is an answer to `exact_match` as well as to `math`.
    for other in {"math", "code", "multiple_choice", "tool_call", "ifeval"} - {own, also_read_by}:
        assert found(command("check", [task], "--json", rewards=[other])), other


def test_long_prompts_are_counted(command):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(2)
    tokenizer.save("tokenizer.json")
    rows = [{"prompt": "a b c", "answer": 1}, {"prompt": "a b c d", "answer": 1}]
    done = command("check", rows, "--json", "--tokenizer", ".", "--max-prompt-tokens", 3)
    assert found(done) == {(2, "prompt too long")}


def test_a_files_text_is_printed_as_text(command):
    done = command("check", [{"prompt": "[red]\x1b[2J :smile:", "answer": 1}] * 2)
    assert r"prompt: [red]\x1b[2J :smile:" in done.stdout


def test_trouble_has_its_own_exit_code(command):
    assert command("check", problems(1), "--column", "answer").exit_code == 2
    done = command("check", "missing.csv")
    assert (done.exit_code, done.stderr) == (
        2,
        "error: missing.csv cannot be read: No such file or directory\n",
    )
