"""Scores the completions of a group against each other: in pairs, or all in one question."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import permutations

from rewardline import Score
from rewardline_server.remote.http_client import RemoteError
from rewardline_server.rewards.judge.asking import (
    REPLY_CHARS,
    Asker,
    JudgedSample,
    Ruling,
    ask_all,
    cut_details,
    total_tokens,
)
from rewardline_server.rewards.judge.chat import Refusal
from rewardline_server.rewards.judge.questions import Ranking, Rating, ScoreRange
from rewardline_server.rewards.judge.sealing import quote, seal

Match = tuple[int, int]


async def compare(ask: Asker, cases: Sequence[JudgedSample]) -> list[Score | Exception]:
    """Each completion's share of wins against the others, in both orders so that position earns nothing."""
    if len(cases) == 1:
        return [Score(None, "there is no other completion to compare with")]

    def which_is_better(texts: list[str]) -> Rating:
        shown = f"Completion A:\n{quote('a', texts[0])}\n\nCompletion B:\n{quote('b', texts[1])}"
        return Rating(f"{cases[0].task}\n\n{shown}", texts, labels=("A", "B", "tie"))

    pairs = [(a, b) for a, b in permutations(range(len(cases)), 2)]
    asked = (ask(which_is_better, [cases[a].transcript, cases[b].transcript]) for a, b in pairs)
    outcomes = dict(zip(pairs, await ask_all(asked), strict=True))
    judged = {at for pair, outcome in outcomes.items() if isinstance(outcome, Ruling) for at in pair}
    scores = []
    for at in range(len(cases)):
        own = {pair: outcome for pair, outcome in outcomes.items() if at in pair}
        if at in judged:  # a completion that the judge never rules on costs the others nothing
            own = {pair: outcome for pair, outcome in own.items() if judged.issuperset(pair)}
        scores.append(_share_of_wins(at, own))
    return scores


def _share_of_wins(at: int, outcomes: dict[Match, Ruling[float | str] | RemoteError]) -> Score | Exception:
    ties, wins, rulings = 0, {"first": 0, "second": 0}, {}
    for pair, outcome in outcomes.items():
        if isinstance(outcome, RemoteError):
            return outcome
        rulings[pair] = outcome
        if outcome.answer == "tie":
            ties += 1
        elif outcome.answer == ("A" if pair[0] == at else "B"):
            wins["first" if pair[0] == at else "second"] += 1
    # A call is counted for the completion that it showed first, so that it counts once.
    tokens = total_tokens(ruling for pair, ruling in rulings.items() if pair[0] == at)
    cut = cut_details(ruling.cuts[pair.index(at)] for pair, ruling in rulings.items())
    points = sum(wins.values()) + ties / 2
    reason = f"won {points:g} of {len(rulings)} comparisons"
    return Score(points / len(rulings), reason, {"wins": wins, "tokens": tokens} | cut)


async def rank(ask: Asker, cases: Sequence[JudgedSample], scale: ScoreRange) -> list[Score | Exception]:
    """The judge's number for each completion. Equal completions are shown once, and so get equal scores."""
    shown = _shuffled(set(cases))
    try:
        outcomes = _ranked_scores(shown, await _ask_ranking(ask, shown, scale))
    except Refusal:
        if len(shown) == 1:
            raise
        outcomes = await _rank_after_refusal(ask, shown, scale)
    scores = []
    for case in cases:
        scores.append(outcome := outcomes[case])
        if isinstance(outcome, Score):  # the call counts once
            outcomes[case] = replace(outcome, details=outcome.details | {"tokens": Counter()})
    return scores


async def _rank_after_refusal(
    ask: Asker, shown: Sequence[JudgedSample], scale: ScoreRange
) -> dict[JudgedSample, Score | Exception]:
    """One completion must not cost the others their scores, so those that fail alone are left out.

    If the judge refuses the rest together too, the scores that it gave them alone stand.
    """
    outcomes: dict[JudgedSample, Score | Exception] = {}
    alone = await ask_all(_ask_ranking(ask, [case], scale) for case in shown)
    for case, ruling in zip(shown, alone, strict=True):
        outcomes |= _ranked_scores([case], ruling) if isinstance(ruling, Ruling) else {case: ruling}
    rest = [case for case in shown if isinstance(outcomes[case], Score)]
    if 1 < len(rest) < len(shown):
        with suppress(Refusal):
            outcomes |= _ranked_scores(rest, await _ask_ranking(ask, rest, scale))
    return outcomes


def _ranked_scores(
    shown: Sequence[JudgedSample], ruling: Ruling[list[float]]
) -> dict[JudgedSample, Score | Exception]:
    scores: dict[JudgedSample, Score | Exception] = {}
    for at, (case, value) in enumerate(zip(shown, ruling.answer, strict=True)):
        tokens = ruling.tokens if at == 0 else Counter()
        details = {"position": at + 1, "reply": ruling.reply[-REPLY_CHARS:], "tokens": tokens}
        reason = f"the judge says {value:g}, as completion {at + 1} of {len(shown)}"
        scores[case] = Score(value, reason, details | cut_details([ruling.cuts[at]]))
    return scores


def _shuffled(cases: set[JudgedSample]) -> list[JudgedSample]:
    """An order that depends only on the contents, and on all of them, so that no completion can choose its place."""
    seals = {case: seal([repr(case)]) for case in cases}
    group = seal(sorted(seals.values()))
    return sorted(cases, key=lambda case: seal([group, seals[case]]))


async def _ask_ranking(ask: Asker, cases: Sequence[JudgedSample], scale: ScoreRange) -> Ruling[list[float]]:
    tasks = [case.task for case in cases]
    return await ask(partial(_ranking, tasks, scale), [case.transcript for case in cases])


def _ranking(tasks: list[str], scale: ScoreRange, texts: list[str]) -> Ranking:
    blocks = [f"Completion {at + 1}:\n{quote('completion', text)}" for at, text in enumerate(texts)]
    if len(set(tasks)) == 1:
        return Ranking("\n\n".join([tasks[0], *blocks]), texts, scale)
    # An environment may open each episode of a group differently.
    return Ranking("\n\n".join(map("\n\n".join, zip(tasks, blocks, strict=True))), texts, scale)
