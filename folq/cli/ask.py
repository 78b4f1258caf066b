"""`folq ask`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import folq
from folq.cli.common import load_graph, load_model
from folq.cli.output import print_data, print_message, use_colour
from folq.io.files import decode, read_bytes
from folq.language.tokens import split_queries
from folq.render.export import export
from folq.render.tables import printable_lines


def run_ask(options: Namespace) -> None:
    from_file = options.query == "-" or options.query.startswith("@")
    source, numbered = _read_queries(options.query) if from_file else ("", [(1, options.query)])
    if options.draw and len(numbered) > 1:
        raise folq.FolqError("--draw takes one query")
    with _naming_the_line(source, numbered):
        queries = [folq.query(text, options.union) for _, text in numbered]
        settings = {name: getattr(options, name) for name in ("top", "new_only", "min_score", "beam", "caution")}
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
        if source and error.span:
            first = next(number for number, text in numbered if text == error.span.text)
            error.message = f"{source}, the query at line {first}: {error.message}"
        raise
