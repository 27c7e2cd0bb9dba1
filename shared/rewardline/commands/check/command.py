"""`rewardline check`: the faults of a data set, before a run meets them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from rewardline.commands.answers import final_answer, forms_with, prompt_text
from rewardline.commands.check.coverage import Coverage
from rewardline.commands.check.golds import Golds
from rewardline.commands.check.suspect_answers import SuspectAnswers
from rewardline.commands.job import Job, takes_job
from rewardline.commands.options import AsJson, Examples, Template, finish
from rewardline.commands.prompts import HeldOut, digest, words
from rewardline.commands.terminal import Finding, Report, console, progress_bar, table
from rewardline.data.reader import Reader, Row
from rewardline.data.source import Source
from rewardline.errors import ConfigError, DataError
from rewardline.internal.extras import require
from rewardline.internal.json_text import encode
from rewardline.sample import prompt_turns

WINDOW_ROWS = 128
WINDOW_BYTES = 4 << 20
"""Each row is sent several times, with different completions."""
KINDS = (
    "wrong reward",
    "reward applies to no row",
    "unreadable answer",
    "answer does not score itself",
    "suspect answer",
    "reference fails",
    "tests need no solution",
    "reward fails",
    "no reward applies",
    "empty prompt",
    "prompt too long",
    "duplicate prompt",
    "conflicting answers",
    "overlap with evaluation",
)


@takes_job
def command(
    job: Job,
    evaluation: Annotated[
        Path | None, typer.Option("--eval", help="Held-out data, to find overlap with.")
    ] = None,
    eval_split: Annotated[
        str | None, typer.Option(help="Its split; without --eval, of the same data set.")
    ] = None,
    eval_column: Annotated[
        str | None, typer.Option(help="Its prompts' column, if not named as in the data.")
    ] = None,
    max_prompt_tokens: Annotated[int | None, typer.Option(min=1, help="Report longer prompts.")] = None,
    tokenizer: Annotated[str | None, typer.Option(help="The model whose tokens are counted.")] = None,
    template: Template = None,
    examples: Examples = 3,
    as_json: AsJson = False,
) -> None:
    """Find broken answers, failing references, duplicates, conflicts and leaks in a data set."""
    path, held_out = evaluation or job.source.path, None
    if evaluation or eval_split:
        prompt = eval_column or job.source.columns.get("prompt")
        columns = {"prompt": prompt} if prompt else {}
        subset = job.source.subset if path == job.source.path else None
        changes = {"path": path, "split": eval_split, "subset": subset, "columns": columns}
        held_out = job.source.model_copy(update=changes)
    finish(
        check(job, forms_with(template), held_out, tokenizer, max_prompt_tokens),
        as_json,
        examples,
    )


def check(
    job: Job,
    forms: Sequence[str],
    evaluation: Source | None,
    tokenizer: str | None,
    max_prompt_tokens: int | None,
) -> Report:
    if (tokenizer is None) != (max_prompt_tokens is None):
        raise ConfigError("give --max-prompt-tokens and --tokenizer together")
    reader = Reader(job.source, "task")
    if not (total := sum(1 for _ in reader)):
        raise DataError(f"{job.source} has no rows")
    console.print(reader.describe())
    has_prompts = "prompt" in reader.columns
    if not has_prompts and (evaluation or tokenizer):
        raise DataError(f"{job.source} has no prompts to check; name their column with --column prompt=NAME")
    prompts = _Prompts(_held_out(evaluation), _token_counter(tokenizer), max_prompt_tokens or 0)
    suspects = SuspectAnswers()
    findings: list[Finding] = []

    with job.connect() as connection, progress_bar("Checking", total) as advance:
        coverage = Coverage(connection.types())
        golds = Golds(connection, forms, coverage)
        for window in _windows(reader):
            golds.add(window)
            for row in window:
                if final := final_answer(row.sample.answer):
                    suspects.add(row, final)
            findings += prompts.check(window, golds) if has_prompts else ()
            advance(len(window))

    findings += [*golds.findings(), *coverage.findings(str(job.source))]
    explained = {each.where for each in findings if each.kind == "unreadable answer"}
    findings += [each for each in suspects.findings() if each.where not in explained]
    findings.sort(key=lambda each: KINDS.index(each.kind))
    unasked = {"prompt too long": not tokenizer, "overlap with evaluation": not evaluation}
    found = Counter(kind for kind, _ in {(each.kind, each.where) for each in findings})
    counts = {kind: found[kind] for kind in KINDS if not unasked.get(kind)}
    drawn = table(["fault", f"rows, of {total}"], counts.items())
    return Report(
        reader, connection.fingerprint, {"rows": total, "counts": counts}, drawn, findings, golds.notes()
    )


def _windows(reader: Reader) -> Iterator[list[Row]]:
    window, size = [], 0
    for row in reader:
        window.append(row)
        size += len(encode(row.sample))
        if len(window) == WINDOW_ROWS or size >= WINDOW_BYTES:
            yield window
            window, size = [], 0
    yield window


class _Prompts:
    def __init__(
        self, held_out: HeldOut | None, count_tokens: Callable[[str], int] | None, max_tokens: int
    ) -> None:
        self._held_out, self._count_tokens, self._max_tokens = held_out, count_tokens, max_tokens
        self._first: dict[bytes, tuple[str, str | None]] = {}

    def check(self, rows: Sequence[Row], golds: Golds) -> Iterator[Finding]:
        rivals = []
        for row in rows:
            text, final = prompt_text(row.sample), final_answer(row.sample.answer)
            shown = {"prompt": text[:500]}
            if not (tokens := words(text)):
                yield Finding("empty prompt", row.where, "the prompt has no text")
                continue
            system = "".join(turn.text for turn in prompt_turns(row.sample) if turn.role == "system")
            if self._count_tokens and (length := self._count_tokens(system + text)) > self._max_tokens:
                yield Finding("prompt too long", row.where, f"{length} tokens", details=shown)
            if self._held_out and (overlap := self._held_out.find(tokens)):
                yield Finding("overlap with evaluation", row.where, overlap, details=shown)
            tools = encode(row.sample.info.get("tools")).decode()  # with other tools, it is another task
            where, other = self._first.setdefault(digest([system, tools, *tokens]), (row.where, final))
            if where == row.where:
                continue
            if final and other and final != other:
                rivals.append((row, where, final, other, shown))
            else:
                yield Finding("duplicate prompt", row.where, f"the same as {where}", details=shown)
        agreeing = golds.agree([(row, other) for row, _, _, other, _ in rivals])
        for (row, where, final, other, shown), agree in zip(rivals, agreeing, strict=True):
            if agree:
                yield Finding("duplicate prompt", row.where, f"the same as {where}", details=shown)
            else:
                message = f"the answer is {final!r}, but {where} gives {other!r} for the same prompt"
                yield Finding("conflicting answers", row.where, message, details=shown)


def _held_out(source: Source | None) -> HeldOut | None:
    if source is None:
        return None
    held_out = HeldOut(reader := Reader(source, "prompt"))
    if not held_out:
        raise DataError(f"{source} has no rows")
    console.print(reader.describe())
    return held_out


def _token_counter(name: str | None) -> Callable[[str], int] | None:
    if name is None:
        return None
    require("models")
    from tokenizers import Tokenizer

    try:
        local = Path(name) / "tokenizer.json"
        tokenizer = (
            Tokenizer.from_file(str(local)) if Path(name).is_dir() else Tokenizer.from_pretrained(name)
        )
    except Exception as error:  # the library raises nothing narrower
        raise ConfigError(
            f"{name} has no tokenizer.json that can be loaded: {error}", "--tokenizer"
        ) from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text))
