"""Put each row's gold answer and reference solution to the rewards."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewardline.client.schema import Component, Result
from rewardline.commands.answers import (
    final_answer,
    reference,
    state,
    with_completion,
    with_final,
    wrong_answers,
)
from rewardline.commands.check.coverage import Coverage
from rewardline.commands.job import Connection
from rewardline.commands.terminal import Finding, number
from rewardline.data.reader import Row
from rewardline.sample import Sample

BLANK = "pass"
"""Both a text and a program that solve nothing."""
EXPLORED_ROWS = 32
"""A reward that ignores the answer in this many rows, in every form, is not tried in every form again."""
NOISE = 0.01
NEARLY_ALL = 0.9


@dataclass
class _Known:
    """What the rows so far have shown of one reward."""

    reads_answer: bool = False
    explored: int = 0
    accepted: int = 0
    refused: list[Finding] = field(default_factory=list)
    references: int = 0
    best_reference: float = 0.0
    weak_references: list[tuple[float, Finding]] = field(default_factory=list)

    @property
    def verifies(self) -> bool:
        """It reads `answer`, or pays for nearly all gold answers by another column, as reasoning-gym does."""
        return self.reads_answer or self.accepted > NEARLY_ALL * (self.accepted + len(self.refused))


class _Doubt(NamedTuple):
    row: Row
    final: str
    rewards: list[str]
    """The rewards that did not take the row's answer in the usual form."""


class Golds:
    """A gold answer scores itself if stating it earns more than the same completion does under a wrong gold.

    That needs no knowledge of a reward's scale, and leaves out the rewards that ignore the answer. A verifier that
    reads another column passes if stating the gold answer earns clearly more than stating a wrong one.
    """

    def __init__(self, connection: Connection, forms: Sequence[str], coverage: Coverage) -> None:
        self._connection, self._coverage = connection, coverage
        self._forms = Counter(dict.fromkeys(forms, 0))
        self._known: dict[str, _Known] = defaultdict(_Known)
        self._findings: list[Finding] = []

    def add(self, rows: Sequence[Row]) -> None:
        stated = [(row, final) for row in rows if (final := final_answer(row.sample.answer))]
        self._try_every_form(self._try_usual_form(stated))
        self._try_references(
            [row for row in rows if reference(row.sample) or not final_answer(row.sample.answer)]
        )

    def agree(self, pairs: Sequence[tuple[Row, str]]) -> list[bool]:
        """Whether a reward takes each text for its row's answer, as `math` takes 1/2 for 0.5."""
        forms = list(self._forms)
        return [any(_accepting(results, forms).values()) for results in self._trials(pairs, forms)]

    def findings(self) -> list[Finding]:
        findings = list(self._findings)
        for known in self._known.values():
            findings += known.refused if known.verifies else []
            if known.reads_answer or len(known.weak_references) < known.references / 2:
                findings += [
                    each
                    for score, each in known.weak_references
                    if score <= 0 or score < known.best_reference
                ]
        return findings

    def notes(self) -> list[str]:
        hint = "If it wants a form of its own, give --template 'FINAL: {answer}'."
        notes = []
        for name, known in self._known.items():
            if known.explored and not known.verifies:
                notes.append(
                    f"`answer` made no difference to {name}, so no gold answer was tested with it. {hint}"
                )
            elif known.refused and not known.accepted:
                notes.append(f"No gold answer scores itself under {name}. {hint}")
        return notes

    def _try_usual_form(self, stated: Sequence[tuple[Row, str]]) -> list[_Doubt]:
        """State each answer in the form that has worked most often, which settles most rows."""
        usual = [self._forms.most_common(1)[0][0]]
        doubts = []
        for (row, final), results in zip(stated, self._trials(stated, usual), strict=True):
            self._coverage.add(row, results[0])
            unconvinced = []
            for name, forms in _accepting(results, usual).items():
                known, part = self._known[name], results[0].components[name]
                if forms:
                    known.accepted += 1
                    known.reads_answer = True
                elif part.status in ("invalid", "error"):
                    unconvinced.append(name)
                elif part.status == "ok" and (known.verifies or known.explored < EXPLORED_ROWS):
                    known.explored += 1
                    unconvinced.append(name)
            if unconvinced:
                doubts.append(_Doubt(row, final, unconvinced))
            elif results[0].status == "skipped":
                self._note_failure(row, results[0])
        return doubts

    def _try_every_form(self, doubts: Sequence[_Doubt]) -> None:
        forms = list(self._forms)
        trials = self._trials([(row, final) for row, final, _ in doubts], forms, second_try=True)
        misstated = self._connection.score_sets(
            [
                [with_completion(row.sample, state(form, wrong_answers(final)[0])) for form in forms]
                for row, final, _ in doubts
            ]
        )
        for (row, final, names), results, wrong_results in zip(doubts, trials, misstated, strict=True):
            accepting = _accepting(results, forms)
            for name in names:
                known = self._known[name]
                *parts, without_answer = (result.components[name] for result in results)
                under_gold, under_wrong = parts[0::2], parts[1::2]
                pairs = [*zip(under_gold, under_wrong, strict=True), (parts[0], without_answer)]
                known.reads_answer |= any(_differ(*pair) for pair in pairs)
                scored = [part for part in under_gold if part.score is not None]
                if accepting[name]:
                    known.accepted += 1
                    self._forms[accepting[name][0]] += 1
                elif _clearly_beats(under_gold, [result.components[name] for result in wrong_results]):
                    known.accepted += 1
                elif not scored:
                    self._note_failure(row, results[0], name)
                else:
                    message = f"stated, it scores {number(scored[0].score)}: {scored[0].reason}"
                    known.refused.append(
                        Finding("answer does not score itself", row.where, message, name, {"answer": final})
                    )

    def _trials(
        self, stated: Sequence[tuple[Row, str]], forms: Sequence[str], second_try: bool = False
    ) -> list[list[Result]]:
        """Each text in each form: against its row's gold answer, and then against a wrong one.

        A second try has another wrong answer, since the first may happen to equal the gold one. It ends with a
        sample that has no answer at all.
        """

        def samples(sample: Sample, text: str) -> list[Sample]:
            first, second = wrong_answers(final_answer(sample.answer))
            wrong = with_final(sample.answer, second if second_try else first)
            made = [
                with_completion(sample, state(form, text), answer=gold)
                for form in forms
                for gold in (sample.answer, wrong)
            ]
            return [*made, made[0].model_copy(update={"answer": None})] if second_try else made

        return self._connection.score_sets([samples(row.sample, text) for row, text in stated])

    def _try_references(self, rows: Sequence[Row]) -> None:
        def samples(sample: Sample) -> list[Sample]:
            blank = with_completion(sample, BLANK)
            if (text := reference(sample)) is None:
                return [blank]
            solved = with_completion(sample, text)
            if isinstance(sample.completion, list):  # with its tool calls
                solved.completion = sample.completion
            return [blank, solved, blank.model_copy(update={"answer": None})]

        for row, (blank, *others) in zip(
            rows, self._connection.score_sets([samples(row.sample) for row in rows]), strict=True
        ):
            result = others[0] if others else blank
            self._coverage.add(row, result)
            if final_answer(row.sample.answer) is None:  # or else it has been noted
                self._note_failure(row, result)
            for name, part in result.components.items():
                if part.score is None:
                    continue
                if _verdicts(blank.components[name]) == {"passed"}:
                    self._findings.append(
                        Finding("tests need no solution", row.where, f"`{BLANK}` passes them", name)
                    )
                elif others:
                    self._judge_reference(row, name, part, blank.components[name], others[1].components[name])

    def _judge_reference(
        self, row: Row, name: str, part: Component, blank: Component, no_answer: Component
    ) -> None:
        known, score = self._known[name], part.score or 0.0
        known.reads_answer |= _differ(blank, no_answer)
        known.references += 1
        known.best_reference = max(known.best_reference, score)
        details = {"reference": reference(row.sample)}
        finding = Finding(
            "reference fails", row.where, f"it scores {number(score)}: {part.reason}", name, details
        )
        if _verdicts(part) - {"passed"}:
            self._findings.append(finding)
        elif blank.score is not None and score <= blank.score:
            known.weak_references.append((score, finding))

    def _note_failure(self, row: Row, result: Result, only: str | None = None) -> None:
        if result.status == "skipped" and only is None:
            reason = next(iter(result.components.values())).reason
            self._findings.append(Finding("no reward applies", row.where, reason))
        for name, part in result.components.items():
            if only in (None, name) and part.status in ("invalid", "error"):
                kind = "unreadable answer" if part.status == "invalid" else "reward fails"
                details = {} if row.sample.answer is None else {"answer": str(row.sample.answer)[-500:]}
                self._findings.append(Finding(kind, row.where, part.reason, name, details))


def _accepting(results: Sequence[Result], forms: Sequence[str]) -> dict[str, list[str]]:
    """For each reward, the forms in which the text earned more under the gold answer than under a wrong one."""
    trials = list(zip(forms, results[0::2], results[1::2], strict=False))
    return {
        name: [
            form
            for form, own, other in trials
            if (score := own.components[name].score) is not None
            and score > (other.components[name].score or 0) + NOISE
        ]
        for name in results[0].components
    }


def _clearly_beats(right: Sequence[Component], wrong: Sequence[Component]) -> bool:
    """Whether, in some form, the answer decides most of the score. For a reward of length or form it does not."""
    scores = [part.score or 0 for part in (*right, *wrong)]
    least = max((max(scores) - min(scores)) / 2, NOISE)
    return any((one.score or 0) - (other.score or 0) > least for one, other in zip(right, wrong, strict=True))


def _differ(one: Component, other: Component) -> bool:
    return one.status != other.status or abs((one.score or 0) - (other.score or 0)) > NOISE


def _verdicts(part: Component) -> set[str]:
    """The verdicts of the tests that `code` ran, also inside a composite."""
    tests = part.details.get("tests")
    own = (
        {str(test["verdict"]) for test in tests if isinstance(test, dict) and "verdict" in test}
        if isinstance(tests, list)
        else set()
    )
    return own.union(*map(_verdicts, (part.components or {}).values()))
