"""BiDAG: predict along the query's edges, then calibrate in both directions (Xu et al., 2023).

It follows the authors' released code, which swaps the paper's input and state in both GRUs.
A state is one point, [n, d]. The paper has no negation: the complement is our extension.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.interpreter import Value, interpret, join
from folq.backends.embedding.layers import affine, attend, mlp
from folq.backends.embedding.variable_graph import Vertex, variable_graphs, vertices_near
from folq.backends.kernels.distance import Distance
from folq.backends.kernels.simd import with_sign_of
from folq.backends.protocol import Batch
from folq.compiler.plan import Anchor, Complement, Intersect, Node, Project
from folq.graph.sets import Ids


def l1_term(query: Any, entity: Any) -> Any:
    return abs(entity[0] - query[0])


def l1_slopes(query: Any, entity: Any, weight: Any) -> Any:
    slope = with_sign_of(weight, entity[0] - query[0])
    return (-slope,), (slope,)


class GruCell(nn.Module):
    """A GRU cell whose products may run in bf16 while the state it carries stays in fp32."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(dim, 3 * dim), nn.Linear(dim, 3 * dim)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        reset_x, keep_x, new_x = self.from_input(inputs).chunk(3, dim=1)
        reset_s, keep_s, new_s = self.from_state(state).chunk(3, dim=1)
        new = torch.tanh(torch.addcmul(new_x, torch.sigmoid(reset_x + reset_s), new_s))
        return torch.lerp(new.float(), state.float(), torch.sigmoid(keep_x + keep_s).float())


class Folded(NamedTuple):
    """A layer's maps multiplied together, so that no key or value is ever formed for an edge.

    With c = [relation; sender], head i's logit is (Q h)·(K c) = probe_i(h)·c + offset_i(h), and the
    message is O[Σ a_i V_i c]_i = mix [Σ a_i c]_i. A lone sender has a = 1, so its heads add up to `lone`.
    """

    probe: tuple[Tensor, Tensor]
    offset: tuple[Tensor, Tensor]
    mix: tuple[Tensor, Tensor]
    lone: tuple[Tensor, Tensor]


class MessageLayer(nn.Module):
    """One round of the paper's calibration. Every head has the full width d."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.dim, self.heads = dim, heads
        self.query, self.output = affine(dim, heads * dim), affine(heads * dim, dim)
        self.key, self.value = affine(2 * dim, heads * dim), affine(2 * dim, heads * dim)
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(layer.bias)
        self.gate = GruCell(dim)

    def fold(self) -> Folded:
        q, k, v, q_bias, k_bias = (
            tensor.view(self.heads, self.dim, -1)
            for tensor in (self.query.weight, self.key.weight, self.value.weight, self.query.bias, self.key.bias)
        )
        mix = self.output.weight.view(self.dim, self.heads, self.dim).transpose(0, 1) @ v
        bias = self.output(self.value.bias)
        return Folded(
            probe=((k.mT @ q).flatten(0, 1), (k * q_bias).sum(1).flatten()),
            offset=((k_bias * q).sum(1), (k_bias * q_bias).sum((1, 2))),
            mix=(mix.transpose(0, 1).flatten(1), bias),
            lone=(mix.sum(0), bias),
        )

    def messages(self, folded: Folded, receivers: Tensor, incoming: Tensor) -> Tensor:
        """[n, d] receivers, each with [senders, 2d] of `incoming`, to [n, d]."""
        if incoming.shape[1] == 1:
            return linear(incoming[:, 0], *folded.lone)
        probes = linear(receivers, *folded.probe).unflatten(1, (self.heads, -1))
        logits = (probes @ incoming.mT).float() + linear(receivers, *folded.offset).unsqueeze(2)
        attention = leaky_relu(logits * self.dim**-0.5, 0.2).softmax(2)
        return linear((attention @ incoming).flatten(1), *folded.mix)


def _only_excludes(node: Node) -> bool:
    return isinstance(node, Complement) or (isinstance(node, Intersect) and all(map(_only_excludes, node.parts)))


class BiDAG(Embedding):
    operators = frozenset({Anchor, Project, Intersect, Complement})
    distance = Distance(l1_term, l1_slopes, query_channels=1, entity_channels=1)

    def __init__(
        self,
        entity_count: int,
        direction_count: int,
        dim: int,
        gamma: float,
        layers: int,
        heads: int,
        residual: bool = True,
        negation: bool = False,
    ) -> None:
        super().__init__(entity_count, 1, dim, gamma)
        self.residual = residual
        self.relations = self.table(direction_count + (2 if negation else 0), dim)
        self.gate = GruCell(dim)
        self.attention = nn.Linear(dim, dim)
        self.layers = nn.ModuleList(MessageLayer(dim, heads) for _ in range(layers))
        self.negation_label = direction_count  # Two more rows of the relation table, one for each way.
        if negation:
            self.negate = mlp(dim, dim, dim, activation=nn.ReLU)
        else:
            self.operators = self.operators - {Complement}

    @torch.no_grad()
    def init_near_identity(self) -> None:
        """Begin near TransE: a projection passes its point on, and calibration changes little."""
        dim = self.attention.in_features
        self.gate.from_input.weight[2 * dim :] = 2 * torch.eye(dim)  # The update gate halves it.
        for part in self.modules():
            if isinstance(part, GruCell):
                part.from_input.bias.zero_()
                part.from_state.bias.zero_()
            elif isinstance(part, MessageLayer):
                part.output.weight *= 0.1
                part.gate.from_input.weight[2 * dim :] *= 0.1
                if not self.residual:
                    part.gate.from_input.weight[2 * dim :] += 2 * torch.eye(dim)

    def anchor(self, entities: Tensor) -> Tensor:
        return self.entities(entities)

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        return self.gate(states, self.relations(relations))

    def intersect(self, branches: Tensor) -> Tensor:
        return attend(self.attention(branches), branches)

    def complement(self, states: Tensor) -> Tensor:
        return self.negate(states).float()

    def scorer(self, batches: Sequence[Batch]) -> Callable[[Tensor], Tensor]:
        if not any(_only_excludes(root) for batch in batches for root in batch.roots):
            return super().scorer(batches)
        unions = [[self._root_scorer(root, batch.ids) for root in batch.roots] for batch in batches]
        return lambda entities: join([torch.stack([score(entities) for score in union]).amax(0) for union in unions])

    def _root_scorer(self, root: Node, ids: Ids) -> Callable[[Tensor], Tensor]:
        """No point is near "everything except X", so that takes the negated scores of X."""
        if not _only_excludes(root):
            return super().scorer([Batch((root,), ids)])
        parts = [self._root_scorer(part, ids) for part in root.operands]
        sign = -1 if isinstance(root, Complement) else 1
        return lambda entities: sign * torch.stack([score(entities) for score in parts]).amin(0)

    def query_channels(self, roots: Sequence[Value]) -> Tensor:
        return self.target_states(roots)[-1].unsqueeze(1)

    @torch.no_grad()
    def diagnostics(self, batches: Sequence[Batch]) -> dict[str, Any]:
        """For each layer, the mean of ‖h_t - h_0‖ / ‖h_0‖ at the target."""
        predicted, *calibrated = self.target_states(interpret(self, batches, self.entities.weight.device))
        changes = ((states - predicted).norm(dim=1) / predicted.norm(dim=1) for states in calibrated)
        return {"layer_change": [change.mean().item() for change in changes]}

    def target_states(self, roots: Sequence[Value]) -> list[Tensor]:
        """As predicted, and after each layer."""
        with variable_graphs(roots, self.negation_label) as targets:
            stages = [join([target.states for target in targets])]
            for done, layer in enumerate(self.layers, 1):
                assert isinstance(layer, MessageLayer)
                # A vertex matters only if the layers that remain can carry its state to the target.
                self.calibrate(layer, vertices_near(targets, len(self.layers) - done))
                stages.append(join([target.states for target in targets]))
        return stages

    def calibrate(self, layer: MessageLayer, receivers: Sequence[Vertex]) -> None:
        """Update all `receivers` together: h ← h + GRU(h, message). Those of equal degree share a call."""
        folded = self.cached(layer, layer.fold)
        messages = []
        receivers = sorted(receivers, key=lambda vertex: len(vertex.senders))
        for degree in sorted({len(vertex.senders) for vertex in receivers}):
            group = [vertex for vertex in receivers if len(vertex.senders) == degree]
            relations, senders = Vertex.incoming(group)
            incoming = torch.cat([self.relations(relations), senders], dim=2)
            messages.append(layer.messages(folded, join([vertex.states for vertex in group]), incoming))
        states = join([vertex.states for vertex in receivers])
        updated = layer.gate(states, join(messages))
        updated = states + updated if self.residual else updated
        for vertex, part in zip(receivers, updated.split([len(vertex.states) for vertex in receivers]), strict=True):
            vertex.states = part
