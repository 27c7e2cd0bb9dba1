import json

import pytest
from reasoning_gym import create_dataset, get_score_answer_fn

from rewardline.data.columns import to_sample

pytestmark = pytest.mark.slow


def entry(task):
    """As a file holds it."""
    return json.loads(json.dumps(create_dataset(task, size=1, seed=1)[0]))


def sample(row, answer):
    return to_sample(row | {"completion": f"Let me see. <answer>{answer}</answer>"}).model_dump()


@pytest.mark.parametrize(
    "task", ["game_of_life_halting", "countdown", "mini_sudoku", "simple_integration", "spiral_matrix"]
)
def test_the_gold_answer_is_paid_and_a_wrong_one_is_not(service, task):
    row = entry(task)
    assert service.scores(
        "reasoning_gym", sample(row, row["answer"]), sample(row, "1 + 1"), sample(row, "")
    ) == [1, 0, 0]


def test_the_verifier_accepts_another_right_answer(service):
    row = entry("simple_integration")
    assert service.scores("reasoning_gym", sample(row, f"7 + {row['answer']}")) == [1]


def test_containing_the_answer_earns_nothing(service):
    row = entry("leg_counting")
    for partial in (False, True):
        (component,) = service.components(
            {"type": "reasoning_gym", "partial": partial}, sample(row, f"1{row['answer']}")
        )
        assert (component["score"], component["details"]["verifier_score"] > 0) == (0, True)


def test_partial_credit(service):
    row = entry("mini_sudoku")
    one_cell_wrong = f"9{row['answer'][1:]}"
    marks = get_score_answer_fn("mini_sudoku")(one_cell_wrong, row)
    rewards = [{"type": "reasoning_gym", "partial": partial} for partial in (False, True)]
    assert 0 < marks < 1
    assert [service.scores(each, sample(row, one_cell_wrong)) for each in rewards] == [[0], [marks]]


def test_an_answer_is_never_run(service, tmp_path):
    writes = f"open('{tmp_path}/written', 'w')"
    samples = [sample(entry(task), writes) for task in ("spiral_matrix", "countdown", "string_insertion")]
    samples += [
        sample(entry("countdown"), f'sin("{writes}")'),
        sample(entry("string_insertion"), "entry['answer']"),
    ]
    assert service.scores("reasoning_gym", *samples) == [0] * 5
    assert list(tmp_path.iterdir()) == []


def test_verls_and_gyms_layouts(service):
    row = entry("chain_sum")
    asked = [{"role": "user", "content": row["question"]}]
    rows = [
        row | {"data_source": "reasoning_gym", "prompt": asked, "metadata": json.dumps(row["metadata"])},
        {
            "prompt": asked,
            "reward_model": {"ground_truth": row["answer"]},
            "extra_info": {"metadata": row["metadata"]},
        },
        row | {"responses_create_params": {"input": asked}},
    ]
    assert service.scores("reasoning_gym", *(sample(each, row["answer"]) for each in rows)) == [1, 1, 1]


def test_a_row_that_its_verifier_cannot_read_is_invalid(service):
    row = entry("countdown")
    broken = [
        {},
        {"source_dataset": "nothing"},
        {"source_dataset": "countdown"},
        {"source_dataset": "n_queens"},
    ]
    components = service.components(
        "reasoning_gym", *(sample(row | {"metadata": each}, "1") for each in broken)
    )
    assert [each["status"] for each in components] == ["invalid"] * 4
