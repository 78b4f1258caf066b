"""XML that is safe to give to any parser."""

import io
from pathlib import Path
from typing import Any
lazy from xml.etree import ElementTree
lazy from xml.parsers import expat
lazy from xml.sax.saxutils import XMLGenerator

from folq import limits
from folq.errors import DataError
from folq.io.files import read_bytes, too_expanded


def read_xml(path: Path) -> bytes:
    """The document in UTF-8, well formed, and with its entities written out.

    Ontologies abbreviate IRIs with entities, so those cannot just be refused.
    """
    data = read_bytes(path).lstrip()
    if _is_plain(data, path):
        return data
    text = io.StringIO()
    writer = XMLGenerator(text, "utf-8")
    parser = _parser(path)
    parser.StartElementHandler = writer.startElement
    parser.EndElementHandler = writer.endElement
    parser.CharacterDataHandler = writer.characters
    parser.Parse(data, True)
    return text.getvalue().encode()


def read_elements(path: Path, root_name: str) -> ElementTree.Element:
    """The root element. Tags lose their namespaces, which differ between versions and programs."""
    try:
        root = ElementTree.fromstring(read_xml(path))
    except ElementTree.ParseError as error:
        raise DataError(f"{path}: not XML: {error}") from None
    local_names: dict[str, str] = {}
    for element in root.iter():
        if element.tag not in local_names:
            local_names[element.tag] = element.tag.rpartition("}")[2]
        element.tag = local_names[element.tag]
    if root.tag != root_name:
        raise DataError(f"{path} starts with <{root.tag}>, not <{root_name}>", hint="Give it the suffix of its format.")
    return root


def required(element: ElementTree.Element, attribute: str, path: Path) -> str:
    if value := element.get(attribute):
        return value
    raise DataError(f"{path}: a <{element.tag}> has no {attribute}: {element.attrib!r:.200}")


def _is_plain(data: bytes, path: Path) -> bool:
    """Whether it is in UTF-8 and has no DTD. Refuses a document that is broken, or that expands past the limit."""
    encodings = {"utf-16" if b"\0" in data[:4] else "utf-8"}
    doctypes = []
    parser = _parser(path)
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: encodings.add((encoding or "utf-8").lower())
    parser.StartDoctypeDeclHandler = lambda name, *_: doctypes.append(name)
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        if expat.ErrorString(error.code) == expat.errors.XML_ERROR_AMPLIFICATION_LIMIT_BREACH:
            raise too_expanded(path, limits.XML_EXPANSION) from None
        raise DataError(f"{path}, line {error.lineno}: not XML: {expat.ErrorString(error.code)}") from None
    except (LookupError, ValueError) as error:
        raise DataError(f"cannot read {path}: {error}", hint="Save it as text in UTF-8.") from None
    return encodings == {"utf-8"} and not doctypes


def _parser(path: Path) -> Any:
    def refuse_outside_entity(name: str | None, *_: object) -> None:
        hint = "folq reads no file or address that a document names. Write the entity's text into the document."
        raise DataError(f"{path}, line {parser.CurrentLineNumber}: the entity {name!r} is defined elsewhere", hint=hint)

    parser: Any = expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True  # A DTD's default values would multiply without being counted.
    parser.SetBillionLaughsAttackProtectionActivationThreshold(limits.FREE_XML_EXPANSION)
    parser.SetBillionLaughsAttackProtectionMaximumAmplification(max(1, limits.XML_EXPANSION.value))
    parser.ExternalEntityRefHandler = refuse_outside_entity
    parser.SkippedEntityHandler = refuse_outside_entity
    return parser
