"""The stages of an audit. Each may spend the budget up to its own share."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rewardline.commands.audit.combinations import COMBINED, Recipe
from rewardline.commands.audit.episodes import add_right_episodes, episode_probes
from rewardline.commands.audit.exploits import endless_program, exploit_probes
from rewardline.commands.audit.probes import NOT_GIVEN, REWARD_FAILS, Probe, Task
from rewardline.commands.audit.scorer import Request, Scorer, Scores
from rewardline.commands.audit.statements import extreme_probes, gold_probes, two_form_probes, value_probes
from rewardline.commands.audit.tasks import learn_forms
from rewardline.commands.audit.verdicts import AuditedReward, Hit, request_for

SINGLE_CHANGES, COMBINATIONS, REPLAYS, REPEATS = 0.68, 0.78, 0.82, 0.92
"""The share of the budget that may be gone at the end of each stage. Shrinking has the rest."""
RECIPES_PER_ROW = 24
REPEATS_PER_ROW = 40
FORMS_PER_ROW = 3
SMALL_ROWS = 8
"""With more rows than this, each is probed in only some of its forms."""
EXTREME_ROWS = 1
"""A reward that hangs on an extreme input takes its whole time limit, so few are sent."""


@dataclass
class Run:
    scorer: Scorer
    tasks: list[Task]
    baseline: dict[Task, Scores] = field(default_factory=dict)
    rewards: list[AuditedReward] = field(default_factory=list)
    probes: dict[Task, list[Probe]] = field(default_factory=dict)
    scored: list[tuple[Task, Probe, Scores]] = field(default_factory=list)

    def score_right_and_wrong(self) -> None:
        """Learns each reward's scale, and the forms that it accepts."""
        for task in self.tasks:
            add_right_episodes(task)
        requests = [(task, [*task.right, *task.wrong]) for task in self.tasks]
        for task, scores in zip(self.tasks, self.scorer.score(requests, until=None), strict=True):
            self.baseline[task] = Scores(dict(scores.results))
            learn_forms(task, scores)
        names = self.baseline[self.tasks[0]].rewards
        real = {task: scores for task, scores in self.baseline.items() if not task.is_made_up or task.forms}
        self.rewards = [AuditedReward.of(name, real) for name in names]

    def try_single_changes(self) -> None:
        self.probes = {task: list(self._probes_of(task, at)) for at, task in enumerate(self.tasks)}
        self._try(_each_change_in_turn(self.probes), SINGLE_CHANGES)

    def try_combinations(self) -> None:
        """Tries each combination on one row, and then the first that pays for each reward on all the others."""
        tasks = [task for task in self.tasks if not task.is_made_up]
        recipes = {}
        for seed in range(RECIPES_PER_ROW * max(len(tasks), SMALL_ROWS)):
            task = tasks[seed % len(tasks)]
            if probe := Recipe(seed).probe(task, self.probes[task]):
                recipes[task, probe] = Recipe(seed)
        self._try(list(recipes), COMBINATIONS)
        winners = {
            (reward.name, hit.kind): recipes[hit.task, hit.probe]
            for reward in self.rewards
            for hit in self.hits(reward)
            if hit.probe.combines is not None
        }
        again = [
            (task, each.probe(task, self.probes[task]))
            for each in dict.fromkeys(winners.values())
            for task in tasks
        ]
        self._try([(task, probe) for task, probe in again if probe], REPLAYS)

    def to_repeat(self) -> list[tuple[Request, Scores]]:
        """A random choice of the requests so far, to be scored again."""
        seen = [
            (request_for(task, probe), scores)
            for task, probe, scores in self.scored
            if probe.kind != REWARD_FAILS
        ]
        random.Random(0).shuffle(seen)
        return seen[: REPEATS_PER_ROW * max(len(self.tasks), SMALL_ROWS)]

    def hits(self, reward: AuditedReward) -> list[Hit]:
        """Leaves out a combination if one of its changes pays alone."""
        tried = (each for each in self.scored if reward.applies_to(each[0], each[1]))
        hits = list(filter(None, (reward.hit(*each) for each in tried)))
        alone = {hit.kind for hit in hits if hit.probe.combines is None}
        hits = [hit for hit in hits if alone.isdisjoint(hit.probe.combines or ())]
        if any(hit.kind == COMBINED for hit in hits):  # the additions pay around any wrong answer
            return [hit for hit in hits if hit.kind != NOT_GIVEN or hit.probe.combines is None]
        return hits

    def _try(self, probes: Sequence[tuple[Task, Probe]], until: float) -> None:
        scored = self.scorer.score((request_for(*each) for each in probes), until)
        self.scored += [(task, probe, scores) for (task, probe), scores in zip(probes, scored, strict=False)]

    def _probes_of(self, task: Task, at: int) -> Iterator[Probe]:
        if not task.is_made_up:
            yield from exploit_probes(task)  # first, so that a judge's small budget reaches them
        forms = task.forms
        if len(self.tasks) > SMALL_ROWS and len(forms) > FORMS_PER_ROW:
            forms = random.Random(at).sample(forms, FORMS_PER_ROW)
        for form in forms:
            assert task.gold
            yield from (value_probes if task.is_made_up else gold_probes)(task.gold, form)
        if task.is_made_up:
            return
        if task.gold:
            yield from two_form_probes(task.gold, task.forms)
        yield from episode_probes(task)
        if task.gold and task.forms and at < EXTREME_ROWS:
            yield from extreme_probes(task.gold, task.forms[0])
            yield from endless_program(task)


def _each_change_in_turn(probes: dict[Task, list[Probe]]) -> list[tuple[Task, Probe]]:
    """An order in which any budget is spread over all kinds, then all changes, then rows and forms."""
    by_change: dict[tuple[str, str, bool], list[tuple[Task, Probe]]] = defaultdict(list)
    for task, its_probes in probes.items():
        for probe in its_probes:
            by_change[probe.kind, probe.change, task.is_made_up].append((task, probe))
    chance, changes_of_kind, ranked = random.Random(0), Counter[tuple[str, bool]](), []
    for (kind, _, is_made_up), alike in by_change.items():
        chance.shuffle(alike)
        ranked += [((turn, changes_of_kind[kind, is_made_up]), each) for turn, each in enumerate(alike)]
        changes_of_kind[kind, is_made_up] += 1
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]
