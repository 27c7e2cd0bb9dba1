from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def paced(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return list(map(function, items))
