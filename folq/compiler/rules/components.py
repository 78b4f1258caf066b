"""Strongly connected components, by Tarjan's algorithm with a stack of its own."""

from collections.abc import Callable, Iterable, Iterator


def components[T](roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """Those that the roots lead to. Each comes after all that it leads to."""
    found: list[list[T]] = []
    unplaced: list[T] = []
    lowest: dict[T, float] = {}  # The first place in `unplaced` that a node is known to reach; infinite once placed.
    path: list[tuple[T, int, Iterator[T]]] = []

    def enter(node: T) -> None:
        lowest[node] = len(unplaced)
        path.append((node, len(unplaced), iter(successors(node))))
        unplaced.append(node)

    for root in roots:
        if root not in lowest:
            enter(root)
        while path:
            node, place, waiting = path[-1]
            for successor in waiting:
                if successor not in lowest:
                    enter(successor)
                    break
                lowest[node] = min(lowest[node], lowest[successor])
            else:
                path.pop()
                if lowest[node] == place:
                    found.append(unplaced[place:])
                    del unplaced[place:]
                    lowest.update(dict.fromkeys(found[-1], float("inf")))
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
    return found
