"""The small networks that several models share."""

from itertools import pairwise

from torch import Tensor, nn


def affine(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def mlp(*widths: int, activation: type[nn.Module]) -> nn.Sequential:
    layers = [layer for shape in pairwise(widths) for layer in (affine(*shape), activation())]
    return nn.Sequential(*layers[:-1])


def attend(logits: Tensor, branches: Tensor) -> Tensor:
    """The branches' mean, weighted by a softmax over them in each coordinate."""
    return (logits.float().softmax(0) * branches).sum(0)


class Shrink(nn.Module):
    """The size of an intersection: that of its smallest branch, times a learned share."""

    def __init__(self, inputs: int, dim: int) -> None:
        super().__init__()
        self.each, self.together = affine(inputs, dim), affine(dim, dim)

    def forward(self, sizes: Tensor, features: Tensor) -> Tensor:
        return sizes.amin(0) * self.together(self.each(features).relu().mean(0)).float().sigmoid()
