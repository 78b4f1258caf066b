"""BiDAG and CylE transcribed from their equations: eager, fp32, broadcasting, one call per shape.

They are the baseline of the speed ratios. Parameters carry the equations' names, and the tests hold both to
the parity files. A query is the benchmark's nested tuple with a column of ids for each `e` and `r`.
"""

from math import pi

import torch
from torch import nn
from torch.nn.functional import leaky_relu, logsigmoid, silu


def table(rows, width, rho):
    return nn.Parameter(torch.empty(rows, width).uniform_(-rho, rho))


def layers(*widths):
    return nn.ModuleDict({str(i + 1): nn.Linear(widths[i], widths[i + 1]) for i in range(len(widths) - 1)})


def run_mlp(mlp, x):
    *hidden, last = mlp.values()
    for layer in hidden:
        x = silu(layer(x))
    return last(x)


def fill(structure, columns):
    """The structure with its letters replaced by the next of `columns`."""
    if isinstance(structure, tuple):
        return tuple(fill(part, columns) for part in structure)
    return structure if structure == "n" else next(columns)


def is_chain(query):
    return not isinstance(query[-1][-1], tuple)


class GRU(nn.Module):
    def __init__(self, d):
        super().__init__()
        for name in ("W1", "W2", "W3", "U1", "U2", "U3"):
            self.add_module(name, nn.Linear(d, d))

    def forward(self, x, s):
        g, z = torch.sigmoid(self.W1(x) + self.U1(s)), torch.sigmoid(self.W2(x) + self.U2(s))
        return (1 - z) * torch.tanh(self.W3(x) + g * self.U3(s)) + z * s


class PlainBiDAG(nn.Module):
    def __init__(self, entities, relations, dim, gamma, layers, heads):
        super().__init__()
        self.gamma, self.dim, self.heads, self.depth = gamma, dim, heads, layers
        self.E, self.R = table(entities, dim, (gamma + 2) / dim), table(relations, dim, (gamma + 2) / dim)
        self.G, self.A = GRU(dim), nn.Linear(dim, dim)
        for i in range(layers):
            maps = {
                "Q": (dim, heads * dim),
                "K": (2 * dim, heads * dim),
                "V": (2 * dim, heads * dim),
                "O": (heads * dim, dim),
            }
            parts = {name: nn.Linear(*shape) for name, shape in maps.items()}
            self.add_module(f"layer{i + 1}", nn.ModuleDict({**parts, "G": GRU(dim)}))

    def predict(self, query, states, edges):
        """Append the query's nodes to `states` and its edges to `edges`; return its target's number."""
        if isinstance(query, torch.Tensor):
            states.append(self.E[query])
            return len(states) - 1
        incoming = []
        for source, relations in [query] if is_chain(query) else query:
            before = (source, relations[:-1]) if len(relations) > 1 else source
            incoming.append((self.predict(before, states, edges), relations[-1]))
        messages = torch.stack([self.G(states[i], self.R[r]) for i, r in incoming])
        states.append((self.A(messages).softmax(0) * messages).sum(0) if len(incoming) > 1 else messages[0])
        target = len(states) - 1
        edges += [edge for i, r in incoming for edge in ((i, target, r), (target, i, r ^ 1))]
        return target

    def forward(self, query, candidates):
        states, edges = [], []
        target = self.predict(query, states, edges)
        h = torch.stack(states)
        senders, receivers = torch.tensor([edge[:2] for edge in edges], device=h.device).T
        labels = self.R[torch.stack([edge[2] for edge in edges])]
        for i in range(self.depth):
            layer = self.get_submodule(f"layer{i + 1}")
            c = torch.cat([labels, h[senders]], dim=-1)
            q, k, v = (x.unflatten(-1, (self.heads, self.dim)) for x in (layer.Q(h), layer.K(c), layer.V(c)))
            weights = leaky_relu((q[receivers] * k).sum(-1, keepdim=True) / self.dim**0.5, 0.2).exp()
            weights = weights / torch.zeros_like(q[..., :1]).index_add(0, receivers, weights)[receivers]
            h = h + layer.G(h, layer.O(torch.zeros_like(q).index_add(0, receivers, weights * v).flatten(-2)))
        return self.gamma - (self.E[candidates] - h[target].unsqueeze(1)).abs().sum(-1)


class PlainCylE(nn.Module):
    def __init__(self, entities, relations, dim, gamma, hidden):
        super().__init__()
        self.gamma, self.rho = gamma, (gamma + 2) / dim
        self.Ea, self.Et = (table(entities, dim, self.rho) for _ in range(2))
        self.Ra, self.Rb, self.Rt = (table(relations, dim, self.rho) for _ in range(3))
        self.P, self.I = layers(3 * dim, hidden, hidden, 3 * dim), layers(3 * dim, 2 * dim, dim)
        self.mu = nn.Parameter(torch.tensor([self.rho / 2]))

    def entity(self, ids):
        return pi * torch.tanh(self.Ea[ids] / self.rho), pi * torch.tanh(self.Et[ids])

    def embed(self, query):
        if isinstance(query, torch.Tensor):
            a, t = self.entity(query)
            return a, torch.zeros_like(a), t
        if not is_chain(query):
            a, b, t = map(torch.stack, zip(*map(self.embed, query), strict=True))
            w = run_mlp(self.I, torch.cat([a, b, t], dim=-1)).softmax(0)
            return (w * a).sum(0), (w * b).sum(0), (w * t).sum(0)
        a, b, t = self.embed(query[0])
        for r in query[1]:
            if isinstance(r, str):
                a, b = torch.where(a >= 0, a - pi, a + pi), pi - b
            else:
                shift = pi * torch.tanh(torch.cat([self.Ra[r] / self.rho, self.Rb[r] / self.rho, self.Rt[r]], dim=-1))
                x, y, z = run_mlp(self.P, torch.cat([a, b, t], dim=-1) + shift).chunk(3, dim=-1)
                a, b, t = pi * x.tanh(), pi / 2 * (1 + torch.tanh(2 * y)), pi * z.tanh()
        return a, b, t

    def forward(self, query, candidates):
        a, b, t = (x.unsqueeze(1) for x in self.embed(query))
        axis, height = self.entity(candidates)
        delta = axis - a
        cos_delta, cos_b = delta.cos(), b.cos()
        outside = torch.where(cos_delta > cos_b, 0, 1 - cos_delta * cos_b - delta.sin().abs() * b.sin())
        inside = 1 - torch.maximum(cos_delta, cos_b)
        return self.gamma - self.mu * (outside + 0.02 * inside + (height - t).abs()).sum(-1)


PLAIN = {"bidag": PlainBiDAG, "cyle": PlainCylE}


def margin_loss(scores, w):
    """Column 0 of `scores` is the positive."""
    return (w * (-logsigmoid(scores[:, 0]) - logsigmoid(-scores[:, 1:]).mean(1))).sum() / (2 * w.sum())
