"""`folq ask`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import folq
from folq.cli.common import load_graph, load_model, load_rules
from folq.cli.output import print_data, print_message, use_colour
from folq.io.files import decode, read_bytes
from folq.language.parser import parse_rules
from folq.language.tokens import split_queries, split_rules
from folq.render.export import export
from folq.render.tables import printable_lines


def run_ask(options: Namespace) -> None:
    from_file = options.query == "-" or options.query.startswith("@")
    source, numbered = _read_queries(options.query) if from_file else ("", [(1, options.query)])
    shared = load_rules(options)
    with _naming_the_line(source, numbered):
        queries = list(_queries(source, numbered, shared, options.union))
        if options.draw and len(queries) > 1:
            raise folq.FolqError("--draw takes one query")
        settings = {
            name: getattr(options, name) for name in ("top", "new_only", "min_score", "beam", "caution", "order_by")
        }
        params = dict(options.param)
        results = folq.answer_all(queries, load_graph(options), load_model(options), params=params, **settings)
    if options.draw:
        row_to_explain(results[0]).why().draw().save(options.draw)
    texts = [query.text for query in queries]
    if options.format == "table":
        for number, (text, answers) in enumerate(zip(texts, results, strict=True)):
            if from_file:
                print(printable_lines(f"\n{text}" if number else text))
            print(answers.to_text(why=options.why, colour=use_colour()))
        return
    print_data(export(options.format, results, options.why, texts if from_file else ()), end="")
    for note in dict.fromkeys(note for answers in results for note in answers.notes):
        print_message(note)


def _queries(source: str, numbered: list[tuple[int, str]], shared: list[str], union: str) -> Iterator[folq.Query]:
    """In a file, a rule serves every query after it."""
    for place, (_, text) in enumerate(numbered, 1):
        rules, rest = split_rules(text) if source else ([], text)
        if rest or place == len(numbered):
            yield folq.query(text, union, rules=shared)
        else:
            parse_rules(text)  # For its errors.
        shared = shared + ([text] if not rest else rules)


def row_to_explain(answers: folq.Answers) -> folq.Answer:
    """The best prediction or, if there is none, the first row."""
    if not len(answers):
        raise folq.FolqError("there is no row to explain")
    return next((answer for answer in answers if not answer.known), answers[0])


def _read_queries(argument: str) -> tuple[str, list[tuple[int, str]]]:
    path = Path("stdin" if argument == "-" else argument[1:]).expanduser()
    contents = sys.stdin.buffer.read() if argument == "-" else read_bytes(path)
    numbered = list(split_queries(decode(contents, path)))
    if not numbered:
        raise folq.DataError(f"{path} has no query")
    return str(path), numbered


@contextmanager
def _naming_the_line(source: str, numbered: list[tuple[int, str]]) -> Iterator[None]:
    try:
        yield
    except folq.FolqError as error:
        first = next((number for number, text in numbered if error.span and text == error.span.text), None)
        if source and first:
            error.message = f"{source}, the query at line {first}: {error.message}"
        raise
