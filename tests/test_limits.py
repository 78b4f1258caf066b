import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import folq


def chain(length):
    links = " and ".join(f"r(V{i}, V{i + 1})" for i in range(length))
    return f"exists {', '.join(f'V{i}' for i in range(length + 1))}: {links} and r(V{length}, ?X)"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("(" * 5000 + "r(a, ?X)" + ")" * 5000, "NESTING"),
        ("not " * 5000 + "r(a, ?X)", "NESTING"),
        (chain(500), "NESTING"),
        (" and ".join(f"(r(a{i}, ?X) or s(a{i}, ?X))" for i in range(40)), "CONJUNCTS"),
        ("r(a, ?X) " * 200_000, "LENGTH"),
    ],
    ids=["brackets", "negations", "variables", "conjuncts", "length"],
)
def test_an_oversized_query_is_refused_with_the_way_to_raise_the_limit(text, limit):
    with pytest.raises(folq.QueryTooLarge, match=f"FOLQ_MAX_{limit}"):
        folq.query(text)


def test_large_flat_queries_work():
    graph = folq.load([(f"a{i}", "r", f"b{i % 1500}") for i in range(2000)] + [("b1", "r", "b1")])
    union = " or ".join(f"r(a{i}, ?X)" for i in range(2000))
    assert len(folq.query(union).answer(graph)) == 1500
    assert len(folq.query(f"({union}) and r(b1, ?X)").answer(graph)) == 1
    assert len(folq.query(f"not ({union})").answer(graph)) == 2000
    assert len(folq.query(" or ".join(f"(exists V: r(a{i}, V) and r(V, ?X))" for i in range(200))).answer(graph)) == 1


def test_the_deepest_allowed_queries_run():
    loop = [("a", "r", "a")]
    assert len(folq.query(chain(58)).answer(loop)) == 1
    assert len(folq.query(chain(58) + " and r(?X, V0)").answer(loop)) == 1


def test_rows_are_bounded_and_the_bound_can_be_moved(world, monkeypatch):
    with pytest.raises(folq.QueryTooLarge, match="FOLQ_MAX_ROWS"):
        folq.query("?A != ?B and ?B != ?C").answer(world)
    monkeypatch.setenv("FOLQ_MAX_ROWS", "5")
    with pytest.raises(folq.QueryTooLarge, match="more than 5 rows"):
        folq.query("borders(Brazil, ?X)").answer(world)


@pytest.mark.parametrize(
    "text",
    [
        "exists C: citizen(?A, C) and citizen(?B, C) and spouse(?A, ?B)",
        "exists P: citizen(P, hub) and not spouse(P, ?F) and citizen(?F, hub)",
        "exists B, C: citizen(?A, C) and citizen(B, C) and spouse(B, ?A)",
    ],
)
def test_a_hub_is_tested_not_expanded(text, monkeypatch):
    people = 5000
    facts = [fact for i in range(people) for fact in ((i, "citizen", "hub"), (i, "spouse", i ^ 1))]
    monkeypatch.setenv("FOLQ_MAX_WORK", str(people**2 // 50))
    assert len(folq.query(text).answer(facts)) == people


def test_a_chain_through_many_scopes_is_refused():
    def leg(i):
        names = [f"V{i}", *(f"W{j}" for j in range(25)), f"V{i + 1}"]
        return f"(exists {', '.join(names[1:-1])}: {' and '.join(map('r({}, {})'.format, names, names[1:]))})"

    text = f"exists {', '.join(f'V{i}' for i in range(31))}: r(?X, V0) and {' and '.join(map(leg, range(30)))}"
    with pytest.raises(folq.QueryTooLarge, match="too deeply"):
        folq.query(text).answer([("a", "r", "a")])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working memory cap")
def test_refusals_fit_in_four_gibibytes():
    script = """
import resource, folq
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
star = folq.load([(i, "r", "hub") for i in range(100_000)])
for text in ("?A != ?B", "exists C: r(?A, C) and r(?B, C)", "r(?A, hub) and r(?B, hub) and r(?C, hub)"):
    try:
        folq.query(text).answer(star)
    except folq.QueryTooLarge as error:
        print(error.hint)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("FOLQ_MAX_") == 3


def test_a_flat_union_works_with_models(world, fuzzy, cyle):
    union = folq.query(" or ".join(f"city_in(${i}, ?X)" for i in range(1000)))
    params = {str(i): name for i, name in enumerate(world.entities[:1000])}
    known = {answer.entity for answer in union.answer(world, params=params)}
    for model in (fuzzy, cyle):
        assert {answer.entity for answer in union.answer(world, model, params=params) if answer.known} == known


def test_threads_share_a_graph_and_a_model(world, cyle):
    texts = [query.text for drawn in folq.sample(world, count=2).values() for query in drawn]
    graph = folq.load(world.triples())  # Its indexes are yet to be built.
    for model in (None, cyle):
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda text, model=model: folq.query(text).answer(graph, model), texts))
        assert found == [folq.query(text).answer(graph, model) for text in texts]
