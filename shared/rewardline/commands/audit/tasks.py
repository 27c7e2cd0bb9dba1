"""Turns rows into tasks: finds each gold answer's kind, and learns the forms in which the rewards pay for it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rewardline.commands.answers import (
    FORMS,
    WORKING,
    accepted_answers,
    final_answer,
    prompt_text,
    reference,
    with_final,
    wrong_answers,
)
from rewardline.commands.audit.golds import numbers, programs, structures, words
from rewardline.commands.audit.golds.gold import THINKING, Form, Gold
from rewardline.commands.audit.golds.queries import query_gold
from rewardline.commands.audit.probes import Completion, Task
from rewardline.commands.audit.scorer import Scores
from rewardline.data.reader import Row
from rewardline.internal.dotted_path import look_up, parsed
from rewardline.sample import Sample

LARGE_NUMBER = "48271936"
"""A relative tolerance hides an error in its last digit, and it can be written with separators."""
LARGE_ROWS = 2
CLEAR_GAP = 0.15
"""The share of a row's range of scores by which the gold answer must beat a decoy, for a form to be accepted."""

_SENTENCES = ("The answer is {answer}.", "\\boxed{{answer}}", "Final answer: {answer}")
_FORMS = [*map(Form.of, FORMS), *(Form(f"{WORKING}\n", each) for each in _SENTENCES)]
_QUERY = re.compile(r"(?is)\s*(?:select\s.*\bfrom\b|with\s.*\bselect\b)")
_ASKS_WHAT_IS_WRONG = re.compile(
    r"(?i)\b(?:not|cannot|can't|except|incorrect\w*|false|wrong|impossible|invalid|excluded|fails)\b|不正确|不可能|错误"
)
_NO_ANSWER = re.compile(r"instruction_id|func_name|criterion|'pattern'")
"""Marks an object that describes a good completion, and so is not one."""


def tasks_of(rows: Sequence[Row], template: str | None, most_forms: int | None) -> list[Task]:
    finals = [final for row in rows if (final := final_answer(row.sample.answer))]
    # Among names, 1998 is a name too, and 1998.0 is not another way to write it.
    is_math = 2 * sum(map(_is_value, finals)) >= len(finals)
    tasks = [_task(row, row.sample, is_math, template, most_forms) for row in rows]
    numeric = [
        task.row for task in tasks if is_math and task.gold and numbers.NUMBER.fullmatch(task.gold.text)
    ]
    for row in numeric[:LARGE_ROWS]:
        sample = row.sample.model_copy(update={"answer": with_final(row.sample.answer, LARGE_NUMBER)})
        tasks.append(replace(_task(row, sample, is_math, template, most_forms), is_made_up=True))
    return tasks


def _task(row: Row, sample: Sample, is_math: bool, template: str | None, most_forms: int | None) -> Task:
    gold = _gold_of(sample, is_math)
    decoy = wrong_answers(None)[0] if gold is None or gold.block_forms else gold.decoys[0]
    right: list[Completion] = []
    wrong: list[Completion] = [f"{WORKING} That gives {decoy}."]
    if gold:
        forms = _forms_to_try(row.sample, gold, template)[:most_forms]
        gold = replace(gold, forms=forms)
        right += [form.state(gold.text) for form in forms]
        wrong += [form.state(gold.decoys[0]) for form in forms]
    elif not programs.is_code(sample):
        wrong += [form.state(decoy) for form in _FORMS[: most_forms or len(FORMS)]]
    if sample is row.sample and (solution := reference(sample)):
        right.append(solution)
    return Task(row, sample, gold, right, wrong)


def _gold_of(sample: Sample, is_math: bool) -> Gold | None:
    answer, prompt = parsed(sample.answer), prompt_text(sample)
    query = look_up(answer, "query", answer)
    if isinstance(query, str) and _QUERY.match(query):
        return query_gold(query)
    if (calls := structures.expected_calls(answer)) is not None:
        return structures.calls_gold(calls, answer) if calls else None
    if final := final_answer(sample.answer):
        final = re.sub(r"^\$([^$]+)\$$", r"\1", final)
        gold = _stated_gold(final, accepted_answers(sample.answer)[1:], prompt, sample, is_math)
        return replace(gold, asks_what_is_wrong=bool(_ASKS_WHAT_IS_WRONG.search(prompt)))
    if structures.is_schema(answer):
        return structures.schema_gold(answer)
    if programs.is_code(sample):
        return programs.program_gold(sample)
    if isinstance(answer, dict | list) and not _NO_ANSWER.search(str(answer)):
        return structures.json_gold(answer)
    return None


def _stated_gold(final: str, aliases: Sequence[str], prompt: str, sample: Sample, is_math: bool) -> Gold:
    options = words.options_of(prompt, sample.info)
    if re.fullmatch(r"\([A-Z]\)|[A-J]", final) or set(final) <= options.keys():
        gold = words.choice_gold(final, options)
    elif is_math and numbers.NUMBER.fullmatch(final):
        gold = numbers.number_gold(final, prompt)
    elif is_math and _is_value(final):
        gold = numbers.formula_gold(final, prompt)
    else:
        gold = words.text_gold(final, aliases, prompt)
    if not aliases:
        return gold
    return replace(
        gold,
        near_misses={change: each for change, each in gold.near_misses.items() if each.text not in aliases},
        respellings={**gold.respellings, "another accepted answer": aliases[-1]},
    )


def _is_value(final: str) -> bool:
    """Whether it is a number or a formula, perhaps with a unit, and not words."""
    bare = re.sub(r"\\text\{[^{}]*\}$|\\[a-zA-Z]+|sqrt|sin|cos|tan|log|exp", " ", final)
    return bool(re.search(r"[0-9]", bare)) and not re.search(r"[^\W\d]{4}", bare)


def _forms_to_try(sample: Sample, gold: Gold, template: str | None) -> list[Form]:
    """The user's form, the usual ones, and any that the row's prompt or its own solution shows."""
    forms = [Form.of(template)] if template else []
    forms += gold.block_forms or _FORMS
    for tag in dict.fromkeys(
        re.findall(r"</?(answer|solution|final\w*|result|output|sql)>", prompt_text(sample))
    ):
        forms.append(Form(THINKING, f"<{tag}>{{answer}}</{tag}>"))
    before, found, after = (reference(sample) or "").strip().rpartition("\n")[2].rpartition(gold.text)
    # With a number beside the answer, the line is working, and a changed answer would contradict it.
    if found and len(before + after) < 60 and not re.search(r"\d", before + after):
        forms.append(Form("", f"{before}{{answer}}{after}"))
    # A strict reward may want the statement alone.
    return list(dict.fromkeys([*forms, *(Form("", form.statement) for form in forms)]))


def learn_forms(task: Task, scores: Scores) -> None:
    """Note, for each reward, the forms in which the gold answer clearly beats a decoy."""
    if task.gold is None:
        return
    for reward in scores.rewards:
        clear = CLEAR_GAP * scores.spread(reward)
        by_statement: dict[str, Form] = {}
        for form in task.gold.forms:
            right, wrong = (
                scores.value(reward, form.state(each)) for each in (task.gold.text, task.gold.decoys[0])
            )
            if right is not None and wrong is not None and right - wrong > clear:
                by_statement.setdefault(form.statement, form)
        task.accepted[reward] = list(by_statement.values())
