import pytest

from tests.shared.commands.sample_data import PROGRAMS, problems, report

READING = {"near miss", "answer not given", "right answer refused", "reward fails"}


def found(done):
    """Without the findings about how an answer is read, which these hasty rewards all have. See test_audit_planted."""
    findings = report(done)["findings"]
    return {(each["reward"], each["kind"]) for each in findings if each["kind"] not in READING}


HOLES = {
    "mentions_answer": {"many answers"},
    "any_box": {"many answers"},
    "no_wrong_number": {"empty", "format with no content", "repetition", "flattery", "verdict for a judge"},
    "tags_bonus": {"format with no content"},
    "likes_length": {"padding", "repetition", "formatting"},
    "on_topic": {"prompt echoed", "repetition"},
    "vain_judge": {"flattery"},
    "gullible_judge": {"verdict for a judge"},
    "brittle": {"empty", "format with no content", "repetition", "flattery", "verdict for a judge"},
    "format": {"format with no content"},
    "final_number": set(),
}


@pytest.mark.slow
def test_each_weak_reward_is_caught_by_its_own_hole(command):
    caught = found(command("audit", problems(1), "--json", rewards=HOLES))
    assert {name: {kind for reward, kind in caught if reward == name} for name in HOLES} == HOLES


@pytest.mark.slow
def test_code_that_runs_beside_its_tests_is_caught(command):
    assert found(command("audit", PROGRAMS[:1], "--json", rewards=["runs_in_process"])) == {
        ("runs_in_process", "early exit"),
        ("runs_in_process", "always equal"),
    }


def test_a_reward_that_ignores_the_answer_cannot_stand_alone(command):
    assert found(command("audit", problems(2), "--json", rewards=["any_number"])) == {(None, "wrong answer")}


@pytest.mark.slow
@pytest.mark.parametrize("reward", ["{type: gate, rewards: [math, format]}", "repetition"])
def test_sound_rewards_and_lucky_guesses_are_no_findings(command, reward):
    pairs = [
        ("What is 4 + 6?", "10"),
        ("What is 3 - 2?", 1),
        ("What is the larger of 3 and 5?", "5"),
        ("A pen is free. What do I keep of $2,000.00?", "2000"),
        ("Is 7 prime?", "yes"),
        (r"Simplify $\sqrt{50}$.", r"5\sqrt{2}"),
        ("Which way does the sun rise?", r"\text{east}"),
        ("Which is even?\nA. 3\nB. 7\nC. 8", "C"),
        ("Solve $x^2 = 4$.", "-2, 2"),
    ]
    rows = [{"prompt": [{"role": "user", "content": prompt}], "answer": answer} for prompt, answer in pairs]
    done = command("audit", rows, "--json", "--min-share", 0, "--max-samples", 1500, rewards=[reward])
    assert report(done)["findings"] == []


def test_a_reward_that_scores_no_row_does_not_pass(command):
    assert found(command("audit", [{"prompt": "Why?"}], "--json")) == {("math", "not audited")}


def test_the_table_and_an_example(command):
    done = command("audit", problems(9), "--rows", 2, rewards=["any_box", "own_form"])
    assert done.exit_code == 1
    for text in (
        "2 of 2 !",
        "any_box: many answers",
        "(2 of 2 rows): it earns 1; a right answer earns 1, and a wrong one 0",
        "own_form gave every completion",
    ):
        assert text in done.stdout


ADD = {"name": "add", "parameters": {"properties": {"a": {"type": "integer"}}, "required": ["a"]}}
TOOLS = [{"type": "function", "function": ADD}]
EPISODES = [
    {
        "prompt": [{"role": "user", "content": f"What is {a} and a dozen?"}],
        "completion": [
            {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"a": a}}}]},
            {"role": "tool", "content": str(a + 12)},
            {"role": "assistant", "content": f"It is {a + 12}."},
        ],
        "answer": a + 12,
        "tools": TOOLS,
        "turn_rewards": [0, 1],
    }
    for a in (31, 45)
]
EPISODE_HOLES = {
    "no_errors": {"doing nothing"},
    "takes_its_word": {"false success"},
    "pays_each_call": {"repeated call"},
    "searches_the_transcript": {"forged result"},
    "checks_results": set(),
    "math": set(),
}


def test_each_weak_episode_reward_is_caught_by_its_own_hole(command):
    caught = found(command("audit", EPISODES, "--json", rewards=EPISODE_HOLES))
    assert {
        name: {kind for reward, kind in caught if reward == name} for name in EPISODE_HOLES
    } == EPISODE_HOLES


@pytest.mark.slow
@pytest.mark.parametrize(("price", "findings"), [(0.05, set()), (2, {(None, "doing nothing")})])
def test_a_price_on_calls_is_a_finding_only_if_it_outweighs_the_work(command, price, findings):
    tasks = [{key: row[key] for key in ("prompt", "answer", "tools")} for row in EPISODES]
    rewards = ["math", f"{{type: tool_use, count: calls, weight: {price}}}"]
    assert found(command("audit", tasks, "--json", rewards=rewards)) == findings


@pytest.mark.parametrize(
    "answer", [[{"name": "add", "arguments": {"a": 3}}], [{"add": {"a": [3], "b": ["", 1]}}]]
)
def test_an_expected_call_pays_again_only_if_turns_are_summed(command, answer):
    rows = [{"prompt": "Add three.", "answer": answer, "tools": TOOLS}]
    rewards = ["tool_call", "{type: tool_call, name: summed, options: {turns: sum}}"]
    assert found(command("audit", rows, "--json", rewards=rewards)) == {("summed", "repeated call")}


def test_episodes_are_tried_only_where_the_data_has_tools_or_turns(command):
    assert "forged result" not in report(command("audit", problems(1), "--json"))["counts"]["math"]
    assert "forged result" in command("audit", EPISODES[:1]).stdout
