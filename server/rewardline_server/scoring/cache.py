"""Scores that deterministic rewards have already given."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import TypeAdapter

from rewardline import Component
from rewardline.internal.json_text import encode_exactly
from rewardline_server.registry.reward_type import Setup
from rewardline_server.runners.in_workers import LimitComponent
from rewardline_server.samples.raw_sample import Groups, hash_bytes
from rewardline_server.telemetry.metrics import Metrics

ENTRY_BYTES = 240
"""What an entry costs besides its JSON: the key, two objects' headers and a place in the table."""

RunGroups = Callable[[Setup, Groups, dict[str, Any], Sequence[bytes]], Awaitable[list[list[Component]]]]

_COMPONENTS = TypeAdapter(list[Component])


class ScoreCache:
    """Forgets the least recently used. Components are kept as JSON, so that their size is known."""

    def __init__(self, capacity: int, metrics: Metrics) -> None:
        self._capacity, self._metrics = capacity, metrics
        self._entries: OrderedDict[bytes, bytes] = OrderedDict()
        self.size = 0

    async def score(
        self, setup: Setup, groups: Groups, context: dict[str, Any], run: RunGroups
    ) -> list[list[Component]]:
        """Each group's components, from the cache or else from `run`. A group is found whole or not at all."""
        name = setup.type.definition.name
        # JSON keeps apart what Python holds equal, such as 1, 1.0 and true.
        scope = hash_bytes(encode_exactly([name, setup.params, setup.timeout, context]))
        keys = [hash_bytes(b"".join([scope, *[each.key(setup.reads) for each in group]])) for group in groups]
        known = {key: self.get(key) for key in keys}
        missing = {key: group for key, group in zip(keys, groups, strict=True) if not known[key]}
        if hits := sum(map(len, groups)) - sum(map(len, missing.values())):
            self._metrics.cache_hits.labels(name).inc(hits)
        scored = await run(setup, list(missing.values()), context, list(missing))
        fresh = dict(zip(missing, scored, strict=True))
        for key, components in fresh.items():
            self.put(key, components)
        self._metrics.cache_bytes.set(self.size)
        return [known[key] or fresh[key] for key in keys]

    def get(self, key: bytes) -> list[Component] | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return _COMPONENTS.validate_json(entry)

    def put(self, key: bytes, components: list[Component]) -> None:
        if key in self._entries or not all(map(_is_lasting, components)):
            return
        entry = _COMPONENTS.dump_json(components)
        if len(entry) <= self._capacity // 16:  # one huge explanation must not evict all else
            self._entries[key] = entry
            self.size += ENTRY_BYTES + len(entry)
        while self.size > self._capacity:
            self.size -= ENTRY_BYTES + len(self._entries.popitem(last=False)[1])


def _is_lasting(component: Component) -> bool:
    return component.status in ("ok", "skipped") and type(component) is not LimitComponent
