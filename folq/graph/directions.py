"""A relation followed one way or the other. Relation k is 2k from head to tail, and 2k + 1 back.

Each helper takes whole numbers, arrays or tensors. Stored models depend on this numbering.
"""

from typing import Any, cast


def directed[T](relations: T, backward: Any = False) -> T:
    return cast(T, 2 * cast(Any, relations) + backward)


def inverse[T](directions: T) -> T:
    """The same relations, followed the other way."""
    return cast(T, cast(Any, directions) ^ 1)


def relation_of[T](directions: T) -> T:
    return cast(T, cast(Any, directions) >> 1)


def is_backward(directions: Any) -> Any:
    return directions & 1 == 1


def count_directions(relation_count: int) -> int:
    return 2 * relation_count
