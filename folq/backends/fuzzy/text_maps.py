"""What is learned from the texts of linked entities: for each end of a relation, a map to what the two share."""

import torch
from torch import Tensor, nn

from folq.graph.directions import count_directions

TOPIC_DIM = 128
"""So many leading components of a text's vector make its topic."""
_MOST_OWN_MAPS, _MOST_RANK = 32, 192


class TextMaps(nn.Module):
    slots: Tensor
    """Each relation's pair of maps. The rarest share the last."""
    maps: Tensor
    """[2 * slots, dim + topic, rank]: for heads, then for tails."""
    centres: Tensor
    """[2 * slots, rank]"""
    scales: Tensor
    """What gives the cosines of unrelated pairs a spread of about 1."""

    def __init__(self, relations: int, dim: int) -> None:
        super().__init__()
        slots, width = min(relations, _MOST_OWN_MAPS) + 1, dim + min(dim, TOPIC_DIM)
        rank = min(dim, _MOST_RANK)
        self.register_buffer("slots", torch.zeros(relations, dtype=torch.int64))
        self.register_buffer("maps", torch.zeros(count_directions(slots), width, rank, dtype=torch.float16))
        self.register_buffer("centres", torch.zeros(count_directions(slots), rank))
        self.register_buffer("scales", torch.zeros(slots))
        self.register_load_state_dict_post_hook(_check_slots)


def _check_slots(maps: TextMaps, _: object) -> None:
    if ((maps.slots < 0) | (maps.slots >= len(maps.scales))).any():
        raise ValueError("its text maps hold an index that is out of range")
