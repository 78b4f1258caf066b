"""The kernels index with a model's tensors unchecked, so those that come from a file are checked first."""

from torch import Tensor, nn

from folq.backends.fuzzy.walks import MOST_REACH


def check_indices(backend: nn.Module, _: object) -> None:
    """A hook for `load_state_dict`, which has already compared the shapes."""
    tensors = dict(backend.named_buffers(recurse=False))
    _check_range("profiled", tensors["profiled"], 0, tensors["profiles"].shape[1])
    _check_range("reach", tensors["reach"], 1, MOST_REACH + 1)
    check_rules(tensors)


def check_rules(tensors: dict[str, Tensor]) -> None:
    directions, steps = len(tensors["relation_vectors"]), tensors["rule_steps"]
    _check_range("rule_relations", tensors["rule_relations"], 0, directions)
    _check_range("rule_steps", steps[:, 0], 0, directions)
    _check_range("rule_steps", steps[:, 1:], -1, directions)
    if (tensors["rule_relations"].diff() < 0).any():
        raise ValueError("its rules are out of order")
    if ((steps[:, :-1] < 0) & (steps[:, 1:] >= 0)).any():
        raise ValueError("one of its rules lacks a step")


def _check_range(name: str, indices: Tensor, start: int, stop: int) -> None:
    if ((indices < start) | (indices >= stop)).any():
        raise ValueError(f"its {name} holds an index that is out of range")
