"""The trusted reward's scores. They are kept in the run's folder, since each may have been paid for."""

import fcntl
import hashlib
import io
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
    is_error: bool = False


class TrustedScores:
    def __init__(self, connection: Connection, folder: RunFolder) -> None:
        self._connection = connection
        self._known: dict[str, TrustedScore] = {}
        self._read_to = 0
        self.names: dict[str, None] = {}
        """The trusted rewards' names."""
        self.scored = 0
        """How many rollouts this process has sent to the service."""
        self.is_kept = True
        """Whether the scores outlast this process. They cannot if the folder is read-only or its disk is full."""
        self._path = folder.watch_folder / f"{connection.fingerprint}.jsonl"

    def of(self, rollouts: Sequence[SavedRollout]) -> list[TrustedScore]:
        keys = list(map(_key, rollouts))
        with self._locked_file() as file:
            self._read_new_lines(file)
            by_context: defaultdict[bytes, dict[str, SavedRollout]] = defaultdict(dict)
            for key, rollout in zip(keys, rollouts, strict=True):
                if key not in self._known:
                    by_context[encode(rollout.context)][key] = rollout
            for context, missing in by_context.items():
                # Only part of each group is here, so a reward that needs groups must not see one.
                samples = [each.sample.model_copy(update={"group": None}) for each in missing.values()]
                self._keep(file, list(missing), self._connection.score(samples, decode(context)))
        return [self._known[key] for key in keys]

    def _locked_file(self) -> BinaryIO:
        """Another `watch` may be on the same run. It is unbuffered, so that closing it cannot fail."""
        try:
            self._path.parent.mkdir(exist_ok=True)
            file = self._path.open("a+b", buffering=0)
        except OSError:
            self.is_kept = False
            return io.BytesIO()
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def _read_new_lines(self, file: BinaryIO) -> None:
        file.seek(self._read_to)
        for line in file.read().splitlines(keepends=True):
            if not line.endswith(b"\n"):  # its writer was killed, or the disk was full
                file.truncate(self._read_to)
                return
            self._read_to += len(line)
            with suppress(ValueError, KeyError, TypeError):  # a damaged line is scored again
                saved = decode(line)
                self._known[saved["rollout"]] = TrustedScore(saved["score"], saved["reason"])
                self.names |= dict.fromkeys(saved["rewards"])

    def _keep(self, file: BinaryIO, keys: Sequence[str], results: Sequence[Result]) -> None:
        lines = []
        for key, result in zip(keys, results, strict=True):
            self._known[key] = TrustedScore(result.score, result.reason[:400], result.status == "error")
            self.names |= dict.fromkeys(result.components)
            if result.status != "error":  # the next `watch` tries those again
                line = {"rollout": key, "score": result.score, "reason": self._known[key].reason}
                lines.append(
                    encode(line | {"rewards": list(result.components), "format_version": FORMAT_VERSION})
                )
        content = b"".join(line + b"\n" for line in lines)
        try:
            self.is_kept &= file.write(content) == len(content)
        except OSError:
            self.is_kept = False
        self.scored += len(keys)


def _key(rollout: SavedRollout) -> str:
    """A hash of the content, since a resumed run writes its later steps anew."""
    fields = rollout.sample.model_dump(exclude={"group"}, exclude_defaults=True)
    return hashlib.blake2b(encode([fields, rollout.context]), digest_size=16).hexdigest()
