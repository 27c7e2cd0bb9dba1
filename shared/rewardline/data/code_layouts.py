"""The fields of data sets for `code` that take more than a column's name to read."""

from rewardline.data.records import Record
from rewardline.internal.dotted_path import parsed

_STATEMENT = {"description": "", "input_format": "Input\n", "output_format": "Output\n"}


def humaneval_x_answer(row: Record) -> Record:
    """Only the task's id, such as `CPP/0`, names the language."""
    language = str(row["task_id"]).partition("/")[0].lower()
    return {"test": row["test"], "starter_code": row["prompt"], "language": language}


def multipl_e_answer(row: Record) -> Record:
    return {"test": row["tests"], "starter_code": row["prompt"], "language": row["language"]}


def codeforces_prompt(row: Record) -> str | None:
    """The statement with its examples, for a row that has no prompt of its own."""
    if row.get("prompt") is not None:
        return None
    parts = [f"{title}{row[column]}" for column, title in _STATEMENT.items() if row.get(column)]
    for example in parsed(row.get("examples")) or []:
        parts.append(f"Example input\n{example['input']}\nExample output\n{example['output']}")
    if row.get("note"):
        parts.append(f"Note\n{row['note']}")
    return "\n\n".join(parts)


def codeforces_answer(row: Record) -> Record:
    """A task may be solved in any language, unless its prompt was written for one."""
    columns = ("official_tests", "generated_checker", "input_mode", "interaction_format")
    answer = {column: row[column] for column in columns if row.get(column)}
    return answer | {"language": row.get("language") or "any"}
