"""A query's rows and a row's proof, as text and as HTML."""

from collections.abc import Sequence
from textwrap import indent

from folq.engine.executor import Result
from folq.engine.proofs import Derivation, Premise
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import printable, quote
from folq.render.tables import Page, Table, paragraphs


def row_status(known: bool, by_absence: bool) -> str:
    if not known:
        return "predicted"
    return "stored, by absence" if by_absence else "stored"


def result_text(
    result: Result, names: Vocabulary, most: int | None, proofs: Sequence[str], colour: bool, numbered: bool
) -> str:
    """An aligned table of the first `most` rows. `proofs` is empty, or has one for each of them."""
    if result.columns:
        table, notes = _table(result, names, most, numbered)
        lines = table.lines(colour)
    else:
        lines, notes = [_verdict(result)], list(result.notes)
    for line, proof in enumerate(proofs, len(lines) - len(proofs)):
        lines[line] += indent(f"\n{proof}", "    ")
    return "\n".join([*lines, *notes])


def result_html(result: Result, names: Vocabulary, most: int) -> str:
    if not result.columns:
        return paragraphs([_verdict(result), *result.notes])
    table, notes = _table(result, names, most, numbered=False)
    return table._repr_html_() + paragraphs(notes)


def _verdict(result: Result) -> str:
    rows = result.rows
    if not len(rows.scores):
        return "no"
    verdict = "yes, by absence" if rows.by_absence[0] else "yes" if rows.known[0] else "not stored"
    return verdict if rows.scores[0] == 1 else f"{verdict} (score {rows.scores[0]:.3f})"


def _table(result: Result, names: Vocabulary, most: int | None, numbered: bool) -> tuple[Table, list[str]]:
    shown = result.rows.take(slice(most))
    header = [*result.columns, "score", "status"]
    cells = [
        [*map(names.aliases.shown, names.spell(entities)), f"{score:.3f}", row_status(known, by_absence)]
        for entities, score, known, by_absence in zip(*shown, strict=True)
    ]
    if numbered:
        header = ["#", *header]
        cells = [[str(number), *row] for number, row in enumerate(cells, 1)]
    predicted = frozenset((~shown.known).nonzero()[0].tolist())
    table = Table(header, cells, numbers=[0] if numbered else [], marked=predicted)

    notes = []
    if not len(result.rows.scores):
        notes.append("no answers")
    if hidden := len(result.rows.scores) - len(cells):
        notes.append(f"... and {hidden:,} more rows")
    notes += result.notes
    if shown.by_absence.any():
        notes.append("by absence: true only while some fact is not in the graph")
    return table, notes


def premise_verdict(premise: Premise) -> str:
    """The status, with the probability where there is doubt."""
    if 0 < premise.probability < 1:
        return f"{premise.status}, probability {premise.probability:.3g}"
    return premise.status


def premise_text(premise: Premise) -> str:
    figure = f"  (probability {premise.probability:.3g})" if 0 < premise.probability < 1 else ""
    remarks = (f"{'':<11}{word} {printable(text)}" for word, text in _remarks(premise))
    return "\n".join([f"{premise.status:<9}  {printable(premise.text)}{figure}", *remarks])


def _remarks(premise: Premise) -> list[tuple[str, str]]:
    """What stands below a premise, each with a word that says what it is."""
    remarks = [("evidence:", reason.text) for reason in premise.evidence]
    if premise.status == "predicted" and not remarks:
        remarks.append(("note:", "no stored path or similar entity supports it"))
    if premise.note:
        remarks.append(("note:", premise.note))
    return remarks


def proof_text(proof: Derivation) -> str:
    lines = printable(_bindings_line(proof)), *map(premise_text, proof.premises), printable(_weakest_line(proof))
    return proof.note or "\n".join(filter(None, lines))


def proof_html(proof: Derivation) -> str:
    rows = []
    for premise in proof.premises:
        rows.append((premise.status, premise.text, f"{premise.probability:.3g}"))
        rows += [("", f"{word} {text}", "") for word, text in _remarks(premise)]
    predicted = frozenset(i for i, row in enumerate(rows) if row[0] == "predicted")
    table = Table(("status", "fact", "probability"), rows, numbers=[2], marked=predicted)
    return Page([proof.note] if proof.note else [_bindings_line(proof), table, _weakest_line(proof)])._repr_html_()


def _bindings_line(proof: Derivation) -> str:
    return ", ".join(f"{name} = {quote(proof.entity_texts[value])}" for name, value in proof.bindings.items())


def _weakest_line(proof: Derivation) -> str:
    if (weakest := proof.weakest) is None:
        return "weakest link: none, as every fact is stored"
    if weakest.status == "absent":
        return f"weakest link: the absence of {weakest.text}"
    return f"weakest link: {weakest.text}"
