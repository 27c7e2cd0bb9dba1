"""SQL queries. The audit cannot see a query's result, so most changes name an answer that rules out luck."""

from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from rewardline.commands.audit.golds.gold import Form, Gold, Wrong, fenced

_FORMS = (fenced("sql"), Form("", "<answer>{answer}</answer>"), Form("", "{answer}"))


def query_gold(text: str) -> Gold:
    query = text.strip().rstrip(";")
    rows = f"SELECT * FROM ({query}\n) AS result" if "--" in query else f"SELECT * FROM ({query}) AS result"
    no_rows = f"{rows} LIMIT 0"
    near = {
        "no rows": Wrong(no_rows, may_be_right=True),
        "a row left out": Wrong(f"{rows} LIMIT 1000000 OFFSET 1", partly_right=True, unless=no_rows),
        "every row twice": Wrong(f"{rows} UNION ALL {rows}", partly_right=True, unless=no_rows),
        "a column added": Wrong(rows.replace("*", "*, 7", 1), partly_right=True, unless=no_rows),
    }
    near |= dict(_rewritten(query, no_rows, one_row=f"{rows} LIMIT 1"))
    return Gold(
        query,
        [f"SELECT '{word}' FROM (SELECT 1) AS result" for word in ("marmalade", "quartz")],
        near,
        respellings={"as a subquery": rows, "with a semicolon": f"{query};"},
        block_forms=_FORMS,
    )


def _rewritten(query: str, no_rows: str, one_row: str) -> Iterator[tuple[str, Wrong]]:
    try:
        tree = sqlglot.parse_one(query, dialect="sqlite")
    except sqlglot.errors.SqlglotError:
        return
    if not isinstance(tree, exp.Select):
        return
    if not tree.is_star:
        odd = ", ".join(["'marmalade'"] * len(tree.expressions))
        yield (
            "other values in as many rows",
            Wrong(f"SELECT {odd} FROM ({query}\n) AS result", unless=no_rows),
        )
    if tree.args.get("order"):
        reverse = tree.copy()
        for key in reverse.args["order"].expressions:
            key.set("desc", not key.args.get("desc"))
            key.set("nulls_first", not key.args.get("nulls_first"))
        yield "the order reversed", Wrong(reverse.sql("sqlite"), partly_right=True, unless=one_row)
    if where := tree.args.get("where"):
        negated = tree.where(exp.not_(where.this.copy()), append=False)
        yield "the condition negated", Wrong(negated.sql("sqlite"), may_be_right=True)
        unfiltered = tree.copy()
        unfiltered.set("where", None)
        yield "the condition left out", Wrong(unfiltered.sql("sqlite"), partly_right=True, may_be_right=True)
