"""Scores the completions of a group against each other: in pairs, or all in one question."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import permutations

from rewardline import Score
from rewardline_server.remote.http_client import RemoteError
from rewardline_server.rewards.judge.asking import (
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
    wins, rulings = 0.0, {}
    for pair, outcome in outcomes.items():
        if isinstance(outcome, RemoteError):
            return outcome
        rulings[pair] = outcome
        if outcome.answer == "tie":
            wins += 0.5
        elif outcome.answer == ("A" if pair[0] == at else "B"):
            wins += 1
    # A call is counted for the completion that it showed first, so that it counts once.
    tokens = total_tokens(ruling for pair, ruling in rulings.items() if pair[0] == at)
    cut = cut_details(ruling.cuts[pair.index(at)] for pair, ruling in rulings.items())
    return Score(wins / len(rulings), f"won {wins:g} of {len(rulings)} comparisons", {"tokens": tokens} | cut)


async def rank(ask: Asker, cases: Sequence[JudgedSample], scale: ScoreRange) -> list[Score | Exception]:
    """The judge's number for each completion. Equal completions are shown once, and so get equal scores."""
    shown = _shuffled(set(cases))
    refused: dict[JudgedSample, Refusal] = {}
    try:
        ruling = await _ask_ranking(ask, shown, scale)
    except Refusal:
        # One completion must not cost the others their scores, so find those that are refused alone.
        alone = await ask_all(_ask_ranking(ask, [case], scale) for case in shown)
        refused = {case: each for case, each in zip(shown, alone, strict=True) if isinstance(each, Refusal)}
        shown = [case for case in shown if case not in refused]
        if not (refused and shown):
            raise
        ruling = await _ask_ranking(ask, shown, scale)

    scores: list[Score | Exception] = []
    tokens = ruling.tokens
    for case in cases:
        if case in refused:
            scores.append(refused[case])
            continue
        at = shown.index(case)
        details = {"position": at + 1, "reply": ruling.reply[-2000:], "tokens": tokens}
        reason = f"the judge says {ruling.answer[at]:g}, as completion {at + 1} of {len(shown)}"
        scores.append(Score(ruling.answer[at], reason, details | cut_details([ruling.cuts[at]])))
        tokens = Counter()  # the call counts once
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
