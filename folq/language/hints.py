"""Lark's failures as errors that point at the mistake and suggest a way out."""

import re

from lark import UnexpectedInput, UnexpectedToken

from folq.errors import QuerySyntaxError, Span
from folq.language.foreign import translation_hint
from folq.language.syntax import AGGREGATES

_EXAMPLE = "exists V: borders(Brazil, V) and speaks(V, ?Language)"
QUOTE = 'Quote a name that has spaces or punctuation, or is a keyword: "member of"(?X, "European Union").'
ARITY = "A relation takes two arguments, r(a, b), and a type takes one. Only a rule can take more."
_RULE = "A rule is written name(?A, ?B) := ...; and ends with a semicolon. Rules come first, and then the query."
_KEYWORDS = {"NOT", "_AND", "_OR", "EXISTS", "FORALL"}
_SIGNS = {"PLUS", "MINUS", "TIMES", "DIVIDE", "REPEAT", "DECIMAL"}
_JOINED_RELATION = re.compile(r"\w([-/+*])\w+\s*\([^()]*\Z")
_PREFIXED_ARGUMENT = re.compile(
    rf"""\b(?!(?i:{"|".join(AGGREGATES)}|and|or|not)\b)\w+["'>+*]*\s*\((?:[^():]*,)?\s*\w+(:)(?!\s)[^()]*\Z"""
)
_IN_AGGREGATE = re.compile(rf"\b(?i:{'|'.join(AGGREGATES)})\s*\([^():]*\Z")
_LONGEST_ATOM = 500
_PREFIXED = 'Quote a prefixed name, as in ":Imagine" or "rdf:type", or write only its last part.'
_AGGREGATE = "An aggregate names what it runs over, and then has a colon: count(V: r(a, V))."
_IRI = "An IRI is written <like-this>, without spaces. For inequality, write !=."
_CHARACTER_HINTS = {
    '"': "Close the quotation on the same line.",
    "'": "Close the quotation on the same line. A name with an apostrophe goes in double quotes.",
    "?": "An answer variable needs a name: ?X.",
    "$": "A parameter needs a name: $genre.",
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or != for inequality.",
    "~": "Write `not`.",
    **dict.fromkeys("“”‘’", "Use straight quotes, \" or '."),
}


def syntax_error(text: str, error: UnexpectedInput) -> QuerySyntaxError:
    explained = _explained(text, error)
    explained.hint = translation_hint(text) or explained.hint
    return explained


def _explained(text: str, error: UnexpectedInput) -> QuerySyntaxError:
    start = error.pos_in_stream or 0
    atom = max(0, start - _LONGEST_ATOM), start
    # The parser has taken these two for an aggregate and for arithmetic, and so has failed only later.
    if prefixed := _PREFIXED_ARGUMENT.search(text, *atom):
        return QuerySyntaxError("unexpected ':'", Span(text, *prefixed.span(1)), _PREFIXED)
    if text[start : start + 1] == ")" and (joined := _JOINED_RELATION.search(text, *atom)):
        return QuerySyntaxError(f"unexpected character {joined[1]!r}", Span(text, *joined.span(1)), QUOTE)
    if not isinstance(error, UnexpectedToken):
        hint = _CHARACTER_HINTS.get(text[start], QUOTE)
        return QuerySyntaxError(f"unexpected character {text[start]!r}", Span(text, start, start + 1), hint)
    token = error.token
    start, end = token.start_pos or 0, token.end_pos or 0
    if token.type != "$END":
        return QuerySyntaxError(f"unexpected {str(token)!r}", Span(text, start, end), _hint(text, error))
    if end == 0:
        return QuerySyntaxError("the query is empty", hint=f"For example: {_EXAMPLE}")
    return QuerySyntaxError("the query ends too early", Span(text, end, end + 1), _hint(text, error))


def _hint(text: str, error: UnexpectedToken) -> str:
    found, accepted, start = error.token.type, error.accepts or error.expected, error.token.start_pos or 0
    if found in ("OPEN", "CLOSE", "TIMES", "BARE") and _IN_AGGREGATE.search(text, max(0, start - _LONGEST_ATOM), start):
        return _AGGREGATE
    if found == "_COLON" and "_COLON" not in accepted:
        return _PREFIXED
    if found in ("_DEFINES", "_SEMICOLON") or ("_SEMICOLON" in accepted and found != "CLOSE"):
        return f"{_RULE} Join conditions with `and`, `or` or `->`."
    if "_COLON" in accepted:
        return _after_a_binder_or_argument(found, accepted)
    if (found == "$END" and "CLOSE" in accepted) or (found == "CLOSE" and "$END" in accepted):
        return "The brackets do not match."
    if "_AND" in accepted:
        if found == "ORDER":
            return "Compare two things at a time, each a name, a variable or an aggregate: 1 < N and N < 5."
        if found == "_EQUAL":
            return f"An atom cannot be compared. {_RULE}"
        if error.token.lower() in ("order", "limit") and text[error.token.end_pos :][:1] != "(":
            return "To sort and cut the rows, pass order_by= and top=, or --order-by and --top."
        if found == "OPEN":
            return "The only functions are aggregates, as in count(V: r(a, V))."
        return "Join conditions with `and`, `or` or `->`. Keywords are all lower case or all upper case."
    if "NOT" in accepted:
        return _IRI if found == "ORDER" else f"A condition should start here, as in: {_EXAMPLE}"
    if "BARE" in accepted:
        if "IRI" not in accepted:
            return "A quantifier binds bare names, as in `exists V: ...`."
        if found == "ORDER":
            return _IRI
        if found == "_EQUAL":
            return "Equality is a single =, and the orders are <, <=, > and >=."
        return QUOTE if found in _KEYWORDS | _SIGNS else "A name or a variable should stand here."
    if "_EQUAL" in accepted:
        if found == "OPEN":
            return "A relation cannot be a variable. Name it, or pass it as a $parameter."
        return f"A condition is r(a, b), Type(a), r+(a, b), or a comparison such as a = b. {QUOTE}"
    return f"{ARITY} {QUOTE}"


def _after_a_binder_or_argument(found: str, accepted: set[str]) -> str:
    if "CLOSE" in accepted:
        if found in _SIGNS:
            return f"{QUOTE} Arithmetic stands only in a comparison."
        if found == "$END":
            return "The brackets do not match."
        return ARITY if found == "VARIABLE" else f"{ARITY} {QUOTE}"
    if "OPEN" in accepted or found == "CLOSE":
        return "An atom cannot be compared or added. An aggregate has a colon after its variables: count(V: r(a, V))."
    return "Separate a quantifier's variables with commas and end them with a colon: exists A, B: ..."
