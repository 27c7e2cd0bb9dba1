"""Whether the rewards fit the data: that each applies to some row, and can read the layout's answers."""

from collections.abc import Iterator, Mapping

from rewardline.client.schema import Component, Result
from rewardline.commands.terminal import Finding
from rewardline.data.layouts import TASKS
from rewardline.data.reader import Row

VERIFIERS = {"math"}.union(*(layout.rewards for layout in TASKS))
"""The built-ins that read `answer`. What a plug-in or a judge can read is not known."""


class Coverage:
    def __init__(self, types: Mapping[str, str]) -> None:
        """`types` has the type of each reward that takes its answer from the usual place."""
        self._types = types
        self._applied: set[str] = set()
        self._why_skipped: dict[str, str] = {}
        self._mismatches: dict[str, Finding] = {}

    def add(self, row: Row, result: Result) -> None:
        """`result` is that of any completion for this row."""
        for path, part in _walk(result.components):
            if part.status != "skipped":
                self._applied.add(path)
            elif part.reason != "not asked":  # a gate that stopped before this part
                self._why_skipped.setdefault(path, part.reason)
        verifiers = {
            name: self._types[name]
            for name, part in result.components.items()
            if part.status != "skipped" and self._types.get(name) in VERIFIERS
        }
        for layout in row.layouts if "answer" not in row.named else ():
            if layout.rewards and verifiers and set(layout.rewards).isdisjoint(verifiers.values()):
                message = f"the answers of {layout.name} are for {' or '.join(layout.rewards)}"
                self._mismatches[row.where] = Finding(
                    "wrong reward", row.where, message, next(iter(verifiers))
                )

    def findings(self, source: str) -> Iterator[Finding]:
        yield from self._mismatches.values()
        for path, reason in self._why_skipped.items():
            if path not in self._applied:
                yield Finding("reward applies to no row", source, f"it skips every row: {reason}", path)


def _walk(components: Mapping[str, Component], prefix: str = "") -> Iterator[tuple[str, Component]]:
    for name, part in components.items():
        yield prefix + name, part
        yield from _walk(part.components or {}, f"{prefix}{name}/")
