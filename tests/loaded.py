"""What a loaded graph holds, as text that a test can spell."""

import folq


def load_text(folder, text, name, **options):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folq.load(folder / name, **options)


def facts(graph, *splits):
    return {" ".join(map(str, fact)) for fact in graph.triples(*splits)}


def types(graph):
    kinds, entities = graph.entity_types.members.pairs()
    pairs = zip(graph.entity_names.spell(entities), graph.entity_types.names.spell(kinds), strict=True)
    return set(map(" ".join, pairs))


def confidences(graph):
    return dict(zip((" ".join(map(str, fact)) for fact in graph.triples()), graph.confidences().tolist(), strict=True))
