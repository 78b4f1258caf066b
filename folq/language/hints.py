"""Lark's failures as errors that point at the mistake and suggest a way out."""

from lark import UnexpectedInput, UnexpectedToken

from folq.errors import QuerySyntaxError, Span

_EXAMPLE = "exists V: borders(Brazil, V) and speaks(V, ?Language)"
_QUOTE = 'Quote a name that has spaces or punctuation, or is a keyword: "member of"(?X, "European Union").'
_ARITY = "A relation takes exactly two arguments: r(a, b)."
_KEYWORDS = {"NOT", "_AND", "_OR", "EXISTS", "FORALL"}
_CHARACTER_HINTS = {
    '"': "Close the quotation on the same line.",
    "'": "Close the quotation on the same line. A name with an apostrophe goes in double quotes.",
    "<": "An IRI is written <like-this>, without spaces. The only comparisons are = and !=.",
    "?": "An answer variable needs a name: ?X.",
    "$": "A parameter needs a name: $genre.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or != for inequality.",
    "~": "Write `not`.",
    **dict.fromkeys("“”‘’", "Use straight quotes, \" or '."),
}


def syntax_error(text: str, error: UnexpectedInput) -> QuerySyntaxError:
    if not isinstance(error, UnexpectedToken):
        start = error.pos_in_stream or 0
        hint = _CHARACTER_HINTS.get(text[start], _QUOTE)
        return QuerySyntaxError(f"unexpected character {text[start]!r}", Span(text, start, start + 1), hint)
    token = error.token
    start, end = token.start_pos or 0, token.end_pos or 0
    if token.type != "$END":
        return QuerySyntaxError(f"unexpected {str(token)!r}", Span(text, start, end), _hint(error))
    if end == 0:
        return QuerySyntaxError("the query is empty", hint=f"For example: {_EXAMPLE}")
    return QuerySyntaxError("the query ends too early", Span(text, end, end + 1), _hint(error))


def _hint(error: UnexpectedToken) -> str:
    found, accepted = error.token.type, error.accepts or error.expected
    if found == "_COLON" and "_COLON" not in accepted:
        return 'Quote a prefixed name, as in ":Imagine" or "rdf:type", or write only its last part.'
    if "_COLON" in accepted:
        return "Separate a quantifier's variables with commas and end them with a colon: exists A, B: ..."
    if (found == "$END" and "CLOSE" in accepted) or (found == "CLOSE" and "$END" in accepted):
        return "The brackets do not match."
    if "_AND" in accepted:
        return "Join conditions with `and`, `or` or `->`. Keywords are all lower case or all upper case."
    if "NOT" in accepted:
        return f"A condition should start here, as in: {_EXAMPLE}"
    if "BARE" in accepted:
        if "IRI" not in accepted:
            return "A quantifier binds bare names, as in `exists V: ...`."
        return _QUOTE if found in _KEYWORDS else "A name or a variable should stand here."
    if "_EQUAL" in accepted:
        if found == "OPEN":
            return "A relation cannot be a variable. Name it, or pass it as a $parameter."
        return f"A condition is r(a, b), a = b or a != b. {_QUOTE}"
    return _ARITY if found in ("_COMMA", "CLOSE", "$END", "VARIABLE") else f"{_ARITY} {_QUOTE}"
