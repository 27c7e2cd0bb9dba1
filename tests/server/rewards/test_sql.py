import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardline import InvalidTask, Sample
from rewardline.data.columns import to_sample
from rewardline_server.rewards.sql.reward import Sql
from tests.harness import serve

SETUP = """
pragma foreign_keys = off;
begin;
create table people (id integer, name text collate nocase, age integer, pay real, boss integer);
insert into people values
    (1, 'Ann', 30, 0.1, null), (2, 'Bob', 30, 0.2, 1), (3, 'Cy', 40, 1e9, 1), (4, 'Di', 40, 7, 0), (5, 'Ed', 20, 7, 3);
commit;
"""
NAMES = "select name from people"
RUNAWAY = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n, people"


def score(query, gold=NAMES, **parameters):
    return Sql(**parameters)(Sample(completion=query, answer={"query": gold, "setup": SETUP}))


@pytest.mark.parametrize(
    ("gold", "query", "expected"),
    [
        (NAMES, f"{NAMES} order by age desc;  -- oldest first", 1),
        (NAMES, f"{NAMES} where id < 5", 0),
        (NAMES, "select name, age from people", 0),
        ("select age from people", "select distinct age from people", 0),
        ("select name, age from people", "select age, name from people", 1),
        ("select id, 6 - id, id from people", "select 6 - id, id, id from people", 1),
        ("select id, id from people", "select id, 6 - id from people", 0),
        ("select boss from people where id = 1", "select boss from people where id = 4", 0),
        ("select age from people", "select cast(age as text) from people", 0),
        ("select age from people", "select age * 1.0 from people", 1),
        ("select sum(pay) from people where id < 3", "select round(sum(pay), 1) from people where id < 3", 1),
        ("select pay from people", "select pay + (id = 3) from people", 0),
        ("select pay / 1e9 from people", "select pay / 2e9 from people", 0),
        ("select id + 1000000000000000 from people", "select id + 1000000000000001 from people", 0),
        # Order, and ties in it.
        (f"{NAMES} order by age", f"{NAMES} order by age, id desc", 1),
        (f"{NAMES} order by age", f"{NAMES} order by age desc", 0),
        (f"{NAMES} order by age, id", f"{NAMES} order by age, id desc", 0),
        (f"{NAMES} ORDER /* limit */ BY age -- a remark", f"{NAMES} order by age, id desc", 1),
        (f"{NAMES} order by age desc limit 1;", f"{NAMES} where id = 3", 1),
        (f"{NAMES} order by age desc limit 1;", f"{NAMES} where id = 4", 1),
        (f"{NAMES} order by age desc limit 1;", f"{NAMES} where id = 1", 0),
        (f"{NAMES} order by age desc limit 1;", f"{NAMES} where age = 40", 0),
        (f"{NAMES} order by age limit 2, 2", f"{NAMES} where id in (1, 4) order by id", 1),
        (f"{NAMES} order by age limit 2 offset 2", f"{NAMES} where id in (1, 2)", 0),
        (
            "select age a from people union select 1 order by a",
            "select distinct age from people union select 1",
            1,
        ),
        (f"select * from ({NAMES} order by age)", f"{NAMES} order by id desc", 1),
        (f"{NAMES} where name != 'order by'", f"{NAMES} order by id desc", 1),
        ("select rank() over (order by id) from people", "select id from people order by id desc", 1),
        # The work must be done.
        ("select count(*) from people", "select 5", 0),
        ("select count(*) from people", "with t(n) as (values (5)) select n from t", 0),
        ("select count(*) from people", "select count(id) from people", 1),
        ("select count(id) from people", "select count(*) from people", 1),
        ("select 2 + 3", "select 5", 1),
        ("select id from people", "select value from people, json_each(json_array(people.id))", 1),
        # Where the query stands.
        (NAMES, f"Try this:\n```sql\nselect 1\n```\nBetter:\n```sql\n{NAMES}\n```", 1),
        (NAMES, f"<sql>select 1</sql><solution>{NAMES}</solution>", 1),
        (NAMES, f"<think>```sql\n{NAMES}\n```</think>I do not know.", 0),
        (NAMES, "", 0),
        (NAMES, "-- nothing", 0),
        (NAMES, "select '\0'", 0),
    ],
)
def test_a_query(gold, query, expected):
    assert score(query, gold).value == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.permutations([1, 2, 3, 4, 5]), st.integers(0, 3), st.integers(1, 3))
def test_rows_are_right_exactly_when_their_sort_keys_are(ids, offset, limit):
    ages, kept = {1: 30, 2: 30, 3: 40, 4: 40, 5: 20}, slice(offset, offset + limit)
    query = " union all ".join(f"select id from people where id = {each}" for each in ids[kept])
    expected = [ages[each] for each in ids[kept]] == sorted(ages.values())[kept]
    assert score(query, f"select id from people order by age limit {limit} offset {offset}").value == expected


def test_a_wrong_result_shows_where_it_differs():
    wrong = score(f"{NAMES} where id > 1 union all select 'Flo'")
    assert (wrong.details["missing_rows"], wrong.details["extra_rows"]) == ([["Ann"]], [["Flo"]])
    assert "order" in score(f"{NAMES} order by id desc", f"{NAMES} order by id").reason


@pytest.mark.parametrize(
    ("gold", "cause"),
    [
        ("select nothing_ from people", "no such column"),
        (f"{NAMES} where 0", "no rows"),
        ("delete from people returning id", "only read"),
        (RUNAWAY, "time limit"),
        ("select 1 from people a, people b", "more than 10 rows"),
    ],
)
def test_a_gold_query_that_decides_nothing_is_invalid(gold, cause):
    with pytest.raises(InvalidTask, match=cause):
        score("", gold, time_limit=0.1, max_rows=10)


@pytest.mark.parametrize("statement", ["attach '{}' as other", "vacuum into '{}'"])
def test_a_setup_script_reaches_no_file(tmp_path, statement):
    answer = {"query": NAMES, "setup": SETUP + statement.format(tmp_path / "out.db")}
    with pytest.raises(InvalidTask, match="setup script failed"):
        Sql()(Sample(completion=NAMES, answer=answer))
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    for name in ("staff/staff", "flat", "spider/database/nested/nested"):
        (file := folder / f"data bases/{name}.sqlite").parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(f"pragma journal_mode = wal; {SETUP}")
    return folder


@pytest.fixture(scope="module")
def served(folder):
    config = "workers: 1\nlimits: {memory_mb: 256}\nrewards: {sql: {type: sql, databases: data bases, time_limit: 1}}"
    with serve(folder, config) as service:
        yield service


def task(completion, db_id="staff"):
    return {"completion": completion, "answer": NAMES, "info": {"db_id": db_id}}


@pytest.mark.slow
def test_no_query_changes_anything_or_escapes_a_score(served, folder):
    def files():
        return {
            file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.suffix != ".log"
        }

    before = files()
    queries = [
        "drop table people",
        f"{NAMES}; delete from people",
        "with t as (select 1) update people set name = 'x' returning name",
        "create temp table people (name)",
        "update sqlite_master set sql = ''",
        f"attach '{folder}/other.db' as other",
        f"vacuum into '{folder}/copy.db'",
        "pragma query_only = off",
        "begin",
        "select load_extension('nothing') from people",
        "select zeroblob(1e9) from people",
        f"{NAMES} order by random()",
        RUNAWAY,
        "with recursive n(i) as (select 1 union all select i + 1 from n) select name from n, people",
        "with recursive n(i) as (select 1 union all select i + 1 from n) select zeroblob(1e7) from n, people",
    ]
    assert served.scores("sql", *map(task, [*queries, NAMES])) == [0] * len(queries) + [1]
    assert files() == before


@pytest.mark.slow
def test_only_the_config_names_files(served, folder):
    assert served.post(samples=[], rewards=[{"type": "sql", "databases": str(folder)}]).status_code == 422
    components = served.components(
        "sql", *(task(NAMES, name) for name in ("../data bases/flat", "absent", None))
    )
    assert [each["status"] for each in components] == ["invalid"] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [
        {"db_id": "staff", "question": "Who?", "query": NAMES, "sql": {"select": []}},
        {"db_id": "flat", "question": "Who?", "evidence": "", "SQL": NAMES},
        {"db_id": "nested", "data": "spider", "prompt": "Who?", "reward_spec": {"ground_truth": NAMES}},
        {"db_id": "staff", "responses_create_params": {"input": "Who?"}, "gt_sql": NAMES},
        {"db_id": "staff", "responses_create_params": {"input": "Who?"}, "gold_sql": NAMES},
        {"db": "staff", "query": "Who?", "gold": NAMES, "db_tables": {"people": ["name"]}},
        {"sql_prompt": "Who?", "sql_context": SETUP, "sql": NAMES},
    ],
    ids=["Spider", "BIRD", "SkyRL", "Gym's BIRD", "Gym's Spider 2", "InterCode", "Gretel"],
)
def test_published_layouts(served, row):
    samples = [to_sample(row | {"completion": query}) for query in (NAMES, f"{NAMES} limit 1")]
    assert "Who?" in str(samples[0].prompt)
    assert served.client.score(samples, ["sql"]).scores == [1, 0]
