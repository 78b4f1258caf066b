"""A query's plan and an answer's proof, laid out by Graphviz."""

from collections.abc import Sequence
from itertools import count
from textwrap import wrap
from typing import Any

from folq.compiler.plan import Anchor, Node, Ref, node_label
from folq.compiler.program import Program
from folq.engine.proofs import Derivation
from folq.errors import FolqError, QueryTooLarge
from folq.extras import optional
from folq.language.printing import printable
from folq.render.answers import premise_verdict
from folq.render.export import FilePath, write_file

_MOST_NODES = 1000
_LINE_LENGTH, _MOST_LINES = 32, 6
PLAIN_FILL, CONSTANT_FILL, ANSWER_FILL = "#f2f2f2", "#dbeafe", "#d1fae5"
_EVIDENCE_STYLE = {"color": "#2563eb", "fontcolor": "#2563eb"}
_STATUS_STYLES = {
    "stored": {"color": "#333333"},
    "predicted": {"color": "#b45309", "fontcolor": "#b45309", "style": "dashed"},
    "absent": {"color": "#b91c1c", "fontcolor": "#b91c1c", "style": "dotted", "arrowhead": "tee"},
}


class Diagram:
    """A notebook shows it. `save` writes it, and `dot` is its Graphviz source."""

    def __init__(self) -> None:
        self._graph = optional("pygraphviz", "drawing").AGraph(directed=True, strict=False, rankdir="LR")
        self._graph.node_attr.update(shape="box", style="rounded,filled", fontname="Helvetica", fontsize="12")
        self._graph.edge_attr.update(fontname="Helvetica", fontsize="11")
        self._numbers = count()

    @property
    def dot(self) -> str:
        return str(self._graph.string())

    def save(self, path: FilePath) -> None:
        """As .svg, .png, .pdf or .dot."""
        write_file(path, ("svg", "png", "pdf", "dot"), self._render)

    def __repr__(self) -> str:
        return f"<folq.Diagram of {len(self._graph)} nodes: save() writes it>"

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def _render(self, kind: str) -> bytes:
        return self.dot.encode() if kind == "dot" else bytes(self._graph.draw(format=kind, prog="dot"))

    def add_box(self, text: str, fill: str, **style: Any) -> str:
        if (number := next(self._numbers)) == _MOST_NODES:
            raise QueryTooLarge(f"a picture holds at most {_MOST_NODES:,} nodes", hint="Read it as text.")
        self._graph.add_node(name := f"n{number}", label=_label([text]), fillcolor=fill, **style)
        return name

    def add_arrow(self, source: str, target: str, lines: Sequence[str] = (), **style: Any) -> None:
        self._graph.add_edge(source, target, label=_label(lines), **style)


def draw_plan(program: Program) -> Diagram:
    diagram, drawn = Diagram(), dict[Node, str]()

    def add(node: Node) -> str:
        if node not in drawn:  # What disjuncts have in common is drawn once.
            drawn[node] = diagram.add_box(
                node_label(node), CONSTANT_FILL if isinstance(node, Anchor | Ref) else PLAIN_FILL
            )
            for operand in node.operands:
                diagram.add_arrow(add(operand), drawn[node])
        return drawn[node]

    ends = {
        variable: diagram.add_box(variable.name if variable else "yes or no", ANSWER_FILL)
        for variable in program.answers or [None]
    }
    for number, plan in enumerate(program.plans, 1):
        for step in plan:
            label = [f"alternative {number}"] if len(program.plans) > 1 else []
            diagram.add_arrow(add(step.values), ends[step.variable], label)
    return diagram


def draw_proof(proof: Derivation) -> Diagram:
    if proof.note:
        raise FolqError(proof.note)
    diagram, nodes = Diagram(), dict[str, str]()

    def add(entity: str) -> str:
        if entity not in nodes:
            roles = [variable for variable, value in proof.bindings.items() if value == entity]
            fill = ANSWER_FILL if entity in proof.row else PLAIN_FILL if roles else CONSTANT_FILL
            nodes[entity] = diagram.add_box(" = ".join([*roles, proof.entity_texts[entity]]), fill)
        return nodes[entity]

    for entity in proof.row:
        add(entity)
    for fact in proof.premises:
        style = _STATUS_STYLES.get(fact.status, _STATUS_STYLES["predicted"])
        note = [fact.note] if fact.note else []
        if fact.triple:
            head, relation, tail = fact.triple
            diagram.add_arrow(
                add(head), add(tail), [proof.relation_texts[relation], premise_verdict(fact), *note], **style
            )
        else:
            text = "; ".join([f"{premise_verdict(fact)}: {fact.text}", *note])
            diagram.add_box(text, "white", color=style["color"], style="rounded,dotted")
    _draw_evidence(diagram, proof, nodes)
    return diagram


def _draw_evidence(diagram: Diagram, proof: Derivation, nodes: dict[str, str]) -> None:
    """Add each cited fact once. `nodes` has the entities that are drawn so far."""
    drawn = {fact.triple for fact in proof.premises}
    for reason in (reason for fact in proof.premises for reason in fact.evidence):
        for (head, relation, tail), labels in zip(reason.facts, reason.labels, strict=True):
            for entity, label in ((head, labels[0]), (tail, labels[2])):
                if entity not in nodes:
                    nodes[entity] = diagram.add_box(label, "white", **_EVIDENCE_STYLE)
            if (head, relation, tail) not in drawn:
                drawn.add((head, relation, tail))
                diagram.add_arrow(nodes[head], nodes[tail], [labels[1], "evidence"], **_EVIDENCE_STYLE)


def _label(lines: Sequence[str]) -> str:
    """Graphviz reads backslashes and entities in a label, and pygraphviz takes one that ends in > for HTML."""
    wrapped = (part for line in lines for part in wrap(printable(line), _LINE_LENGTH, max_lines=_MOST_LINES))
    return "\\n".join(line.replace("&", "&amp;").replace("\\", "\\\\").replace(">", "&gt;") for line in wrapped)
