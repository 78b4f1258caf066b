"""Answers on stdout, as a table, CSV or JSON."""

import csv
import json
import math
import sys

from folq.api.answers import Answers

FORMATS = ("table", "csv", "json")


def write_answers(answers: Answers, style: str, why: bool) -> None:
    if style == "table":
        print(answers.to_text(why=why))
        return
    table = answers.to_dict()
    if why:
        proofs = [answer.why() for answer in answers]
        table = {"?why" if name == "why" else name: column for name, column in table.items()}
        table["why"] = [proof.to_dict() if style == "json" else str(proof) for proof in proofs]
    rows = zip(*table.values(), strict=True)
    if style == "json":
        lines = (json.dumps(dict(zip(table, map(_finite, row), strict=True))) for row in rows)
        print("[" + ",\n ".join(lines) + "]")
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(table)
        writer.writerows(map(_as_text, row) for row in rows)
    for note in answers.notes:
        print(note, file=sys.stderr)


def _finite(value: object) -> object:
    """JSON has no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{value}" if risky else _finite(value)
