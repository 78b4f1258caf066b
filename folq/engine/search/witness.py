"""Retracing a search: the values and links that gave one row its score."""

from collections.abc import Mapping

import numpy as np

from folq.compiler.conjuncts import Literal
from folq.compiler.plan import Anchor, Complement, Each, Intersect, Node, Plan, Project, Ref, Same, Whether
from folq.engine.search.scores import Search
from folq.engine.traversal import ONE_ROW, Bindings
from folq.language.syntax import Atom, Equal, Term, Variable


class Witness:
    """The best way in which `plan` gives `row`, which must score above 0."""

    def __init__(self, search: Search, plan: Plan, row: Mapping[Variable, int]) -> None:
        self._search = search
        self.values: dict[Term, int] = dict(row.items())
        self.truths: list[tuple[Literal, float]] = []
        """Each atom's probability, and that of what each `not` excludes."""
        fixed = ONE_ROW
        for step in plan:
            self._trace(step.values, fixed, row[step.variable] if step.variable else 0)
            if step.variable:
                fixed = fixed.fixing(step.variable, np.array([row[step.variable]]))

    def _trace(self, node: Node, fixed: Bindings, entity: int) -> None:
        search = self._search
        match node:
            case Project(source, _, inverse) if isinstance(node.literal, Atom):
                origin, truth = self._best_link(node, fixed, entity)
                self.values[node.literal.tail if inverse else node.literal.head] = origin
                self._trace(source, fixed, origin)
                self.truths.append((node.literal, truth))
            case Same(operand) if isinstance(node.literal, Equal):
                self.values[node.literal.head] = self.values[node.literal.tail] = entity
                self._trace(operand, fixed, entity)
            case Complement(operand) if node.literal is not None:
                truth = float(search.scores(operand, fixed)[0, entity]) if search.links else 0.0
                self.truths.append((node.literal, truth))
            case Whether(operand):
                chosen = int(search.best(search.scores(operand, fixed), 1)[1][0])
                if node.chooses is not None:
                    self.values[node.chooses] = chosen
                self._trace(operand, fixed, chosen)
            case Intersect(parts):
                for part in parts:
                    self._trace(part, fixed, entity)
            case Each(variable, _, body):
                self._trace(body, fixed.fixing(variable, np.array([entity])), entity)

    def _best_link(self, node: Project, fixed: Bindings, target: int) -> tuple[int, float]:
        """The source that gives `target` its score, and the probability of the link between them."""
        search, relation = self._search, int(self._search.traversal.relations(node, fixed)[0])
        weights = search.scores(node.source, fixed)
        if isinstance(node.source, Anchor | Ref):
            beam = weights[0].nonzero()[0][: 1 if search.links else 0]
        else:
            beam = search.beam_of(node, fixed, weights)[1]
        truths = np.zeros(search.edges.entity_count, np.float32)
        truths[beam] = [float(row[target]) for row in search.predicted(beam, np.full(len(beam), relation))]
        truths[search.edges.follow(np.array([target]), relation ^ 1).row(0)] = 1
        products = weights[0].astype(np.float64) * truths
        tied = (products == products.max()).nonzero()[0]
        origin = int(tied[search.order[tied].argmin()])
        return origin, float(truths[origin])
