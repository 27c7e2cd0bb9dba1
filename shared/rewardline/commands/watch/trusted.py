"""The trusted reward's scores. They are kept in the run's folder, since each may have been paid for."""

import fcntl
import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from rewardline.client.schema import Result
from rewardline.commands.job import Connection
from rewardline.internal.json_text import decode, encode
from rewardline.runs.format import FORMAT_VERSION, RunFolder, SavedRollout


class TrustedScore(NamedTuple):
    score: float | None
    reason: str


class TrustedScores:
    def __init__(self, connection: Connection, folder: RunFolder) -> None:
        self._connection = connection
        self._known: dict[str, TrustedScore] = {}
        self._read_to = 0
        self.names: dict[str, None] = {}
        """Of the trusted rewards."""
        self.scored = 0
        """How many rollouts this process has sent to the service."""
        self.is_kept = True
        """Whether the scores outlast this process. They cannot if the folder is read-only."""
        self._file: BinaryIO
        try:
            folder.watch_folder.mkdir(exist_ok=True)
            self._file = (folder.watch_folder / f"{connection.fingerprint}.jsonl").open("a+b")
        except OSError:
            self._file, self.is_kept = tempfile.TemporaryFile(), False  # noqa: SIM115  (see `close`)

    def close(self) -> None:
        self._file.close()

    def of(self, rollouts: Sequence[SavedRollout]) -> list[TrustedScore]:
        keys = list(map(_key, rollouts))
        fcntl.flock(self._file, fcntl.LOCK_EX)  # another `watch` may be on the same run
        try:
            self._read_new_lines()
            by_context: defaultdict[bytes, dict[str, SavedRollout]] = defaultdict(dict)
            for key, rollout in zip(keys, rollouts, strict=True):
                if key not in self._known:
                    by_context[encode(rollout.context)][key] = rollout
            for context, missing in by_context.items():
                # Only part of each group is here, so a reward that needs groups must not see one.
                samples = [each.sample.model_copy(update={"group": None}) for each in missing.values()]
                self._keep(list(missing), self._connection.score(samples, decode(context)))
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)
        return [self._known[key] for key in keys]

    def _read_new_lines(self) -> None:
        self._file.seek(self._read_to)
        for line in self._file:
            if not line.endswith(b"\n"):  # its writer was killed
                self._file.truncate(self._read_to)
                return
            self._read_to += len(line)
            with suppress(ValueError, KeyError, TypeError):  # a damaged line is scored again
                saved = decode(line)
                self._known[saved["rollout"]] = TrustedScore(saved["score"], saved["reason"])
                self.names |= dict.fromkeys(saved["rewards"])

    def _keep(self, keys: Sequence[str], results: Sequence[Result]) -> None:
        for key, result in zip(keys, results, strict=True):
            self._known[key] = TrustedScore(result.score, result.reason[:400])
            self.names |= dict.fromkeys(result.components)
            if result.status != "error":  # the next `watch` tries those again
                line = {"rollout": key, **self._known[key]._asdict(), "rewards": list(result.components)}
                self._file.write(encode(line | {"format_version": FORMAT_VERSION}) + b"\n")
        self._file.flush()
        self.scored += len(keys)


def _key(rollout: SavedRollout) -> str:
    """By content, since a resumed run writes its later steps anew."""
    fields = rollout.sample.model_dump(exclude={"group"}, exclude_defaults=True)
    return hashlib.blake2b(encode([fields, rollout.context]), digest_size=16).hexdigest()
