"""A generator on the trainer's own device. The main thread runs it, while episodes wait on the event loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from rewardline_trainer.generation.interface import Completion, Request

LINGER_SECONDS = 0.005
"""An idle generator waits this long for the next request, so that episodes that start together share a batch."""


class LocalGenerator(ABC):
    def __init__(self, max_length: int) -> None:
        self.max_length = max_length
        self._submitted: SimpleQueue[Sequence[Request]] = SimpleQueue()

    def submit(self, requests: Sequence[Request]) -> None:
        self._submitted.put(requests)

    def work_until(self, finished: Future[Any]) -> None:
        """Requests that are waiting when `finished` ends are served too, so that their scoring overlaps training."""
        finished.add_done_callback(lambda _: self.submit([]))  # ends the wait for requests
        unfinished = 0
        while unfinished or not finished.done() or not self._submitted.empty():
            for request in self._take(wait=unfinished == 0):
                self._add(request)
                unfinished += 1
            if not unfinished:
                continue
            for request, completion in self._step():
                unfinished -= 1
                with suppress(InvalidStateError):  # its episode was cancelled
                    request.result.set_result(completion)

    def _take(self, wait: bool) -> Iterator[Request]:
        if wait:
            yield from self._submitted.get()
        with suppress(Empty):
            while True:
                yield from self._submitted.get(timeout=LINGER_SECONDS if wait else 0)

    @abstractmethod
    def _add(self, request: Request) -> None: ...

    @abstractmethod
    def _step(self) -> Iterable[tuple[Request, Completion]]:
        """Sample one more token for a batch, and give the requests that it finishes."""
