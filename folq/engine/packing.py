"""Cutting groups of queries into chunks of bounded cost."""

from collections.abc import Iterable, Iterator


def packed(groups: Iterable[tuple[int, int]], capacity: int) -> Iterator[list[tuple[int, slice]]]:
    """Chunks, in order, that each cost about `capacity`: the numbers of their groups, and the rows taken of each.

    A group is given as its number of rows and the cost of one.
    """
    chunk: list[tuple[int, slice]] = []
    room = capacity
    for number, (size, cost) in enumerate(groups):
        start = 0
        while start < size:
            taken = min(size - start, max(1, room // cost))
            chunk.append((number, slice(start, start + taken)))
            start, room = start + taken, room - taken * cost
            if room <= 0:
                yield chunk
                chunk, room = [], capacity
    if chunk:
        yield chunk
