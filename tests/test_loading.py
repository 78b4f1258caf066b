"""Triples in memory, tables and folders."""

import csv
import gzip
import io

import pandas
import pytest

import folq
from folq.graph import builder

FACTS = [("NA", "likes", "007"), ("null", "likes", "1e5"), ("Washington, D.C.", "near", '"Weird Al" Yankovic')]
FACTS += [("東京", "near", "NA")]
TSV = "".join("\t".join(fact) + "\n" for fact in FACTS)


def written(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def load_text(tmp_path, text, name="graph.tsv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folq.load(tmp_path / name, **options)


FORMS = {
    "plain": TSV,
    "header": "Head\tRELATION\ttail\n" + TSV,
    "byte-order mark and CRLF": "\ufeff" + TSV.replace("\n", "\r\n"),
    "CR": TSV.replace("\n", "\r"),
    "blank rows": "\n" + TSV.replace("\n", "\n\t\t\n\n"),
    "title above a header": "My graph, 2027\n\nsubject\tpredicate\tobject\n" + TSV,
    "title alone": "My graph\t\t\n" + TSV,
    "empty last column": TSV.replace("\n", "\t\n"),
    "empty first column": "\t" + TSV.replace("\n", "\n\t"),
    "repeats": TSV + TSV,
    "joined files": 2 * ("h\tr\tt\n" + TSV),
    "two familiar names": written([("from", "to", "kind"), *((h, t, r) for h, r, t in FACTS)]),
    "quoted by pandas": written(FACTS, delimiter="\t"),
    "all quoted": written(FACTS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "commas": written(FACTS),
    "semicolons": written(FACTS, delimiter=";"),
    "pipes": written(FACTS, delimiter="|"),
    "Neptune": written([("~id", "~from", "~to", "~label"), *((1, h, t, r) for h, r, t in FACTS)]),
    "Neo4j": written([("who:START_ID", "role", ":END_ID", ":TYPE"), *((h, "", t, r) for h, r, t in FACTS)]),
    "KGTK": written([("id", "node1", "label", "node2"), *((1, *fact) for fact in FACTS)], delimiter="\t"),
    "KGX": written([("subject", "object", "relation", "predicate"), *((h, t, "x", r) for h, r, t in FACTS)]),
    "spaced names": written([("Target ID", "Edge Type", "Source ID"), *(fact[::-1] for fact in FACTS)]),
    "a source of facts": written([("source", "subject", "predicate", "object"), *(("web", *f) for f in FACTS)]),
    "pandas index": pandas.DataFrame(FACTS, columns=["head", "relation", "tail"]).to_csv(),
    "comments": "# Made in 2027\n# by a program\n" + TSV,
    "other order, extra column": written([("id", "source", "target", "type"), *((1, h, t, r) for h, r, t in FACTS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_people_save_it(tmp_path, form):
    assert list(load_text(tmp_path, FORMS[form]).triples()) == FACTS


def test_gzip_spaces_and_several_files(tmp_path):
    assert list(load_text(tmp_path, gzip.compress(TSV.encode()), "graph.tsv.gz").triples()) == FACTS
    assert list(load_text(tmp_path, "a r b,c\nb  r  c\n", "more.txt").triples()) == [("a", "r", "b,c"), ("b", "r", "c")]
    assert len(folq.load([tmp_path / "graph.tsv.gz", str(tmp_path / "more.txt")])) == 6


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("odd", ["plain", "a\tb", "a\nb", "a, b", '"a"'])
def test_what_the_csv_module_writes_reads_back(tmp_path, separator, quoting, odd):
    rows = [(1, "next", 2), (2, "next", 3), (3, odd, 4)]
    graph = load_text(tmp_path, written(rows, delimiter=separator, quoting=quoting))
    assert list(graph.triples()) == [tuple(map(str, row)) for row in rows]


@pytest.mark.parametrize("tails", [['"Heroes"', "Low"], ['"open', 'close"'], ['12"', '7"']])
def test_quotes_that_belong_to_names_in_a_tsv(tmp_path, tails):
    graph = load_text(tmp_path, "Albums\n" + "".join(f"Bowie\tmade\t{tail}\n" for tail in tails))
    assert [tail for _, _, tail in graph.triples()] == tails


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tr\tb\n\nc\tr\n", "line 3: a head, relation or tail is missing"),
        ("a\tr\tb\nc\t\td\n", "line 2: a head, relation or tail is missing"),
        ("a\tr\tb\nc\tr\td\te\n", "line 2: more than 3 cells"),
        ("a r b\nc\tr\td\n", "line 1: a head, relation or tail is missing"),
        ("a\tr\tb\t0.5\n", "4 columns"),
        ('a,r,b\nc,r,"d\n', "line 2"),
        ("a,x;r;b,y\nc,x;r;d,y\n", "both ',' and ';'"),
        ("person,likes,movie\nAl,saw,Up\nBo,saw,Up\n", "is this a header"),
        ("a\tr\tb\nc\tr\té\n".encode("latin-1"), "line 2: not UTF-8"),
        ("a\tr\tb\n".encode("utf-16-le"), "not UTF-8"),
        ("source,target,type,label\na,b,social,knows\n", "4 columns"),
        ("id,from,to,type,note\n1,a,b,r,x\na,b,r,x\n", "line 3: fewer than 5 cells"),
        ('h,r,t\n"two\nlines",r,b\nc,r\n', "line 4"),
        ("source,target,since\na,b,1999\n", "'source', 'target', 'since'"),
        ("head,tail,source,target,type\na,b,c,d,r\n", "5 columns"),
        ("1 2 0.5\n2 3 0.5\n", "cannot tell"),
        ("".join(f"n{i}\tn{i + 1}\tr{i % 2}\n" for i in range(30)), "cannot tell"),
        ("person,movie\nAl,Up\nBo,Up\nAl,It\n", "is this a header"),
        ("a\tb\nb\tc\nc\td\te\n", "line 3: more than 2 cells"),
        ("one\ntwo\n", "only one column"),
        ("", "no facts"),
        ("head\trelation\ttail\n", "no facts"),
    ],
)
def test_a_broken_or_ambiguous_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(folq.DataError, match=rf"graph\.tsv.*{message}"):
        load_text(tmp_path, text)


def test_header_settles_an_unfamiliar_first_row(tmp_path):
    text = "person,likes,movie\nAl,saw,Up\nBo,saw,Up\n"
    assert [len(load_text(tmp_path, text, header=header)) for header in (True, False)] == [2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n",
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "Target;Source\n2;1\n3;2\n",
        "source,target,weight\n1,2,0.5\n2,3,1\n",
    ],
)
def test_an_edge_list_is_one_relation(tmp_path, text):
    assert list(load_text(tmp_path, text).triples()) == [("1", "edge", "2"), ("2", "edge", "3")]


def test_tables_in_order_are_not_taken_for_misordered_ones(tmp_path):
    sheet = [(f"item{i % 2}", f"property{i}", f"value{i}") for i in range(40)]
    ids_by_head = [(i // 50, i * 7 % 90, i * 31 % 5000) for i in range(1000)]
    for rows in (sheet, ids_by_head):
        assert len(load_text(tmp_path, written(rows))) == len(rows)


def test_edge_lists_of_different_names_are_different_relations(tmp_path):
    for name in ("follows.csv", "likes.csv", "part1.csv", "part2.csv"):
        (tmp_path / name).write_text("Ann Lee,Bo Kim\n")
    assert folq.load([tmp_path / "follows.csv", tmp_path / "likes.csv"]).relations == ("follows", "likes")
    assert folq.load([tmp_path / "part1.csv", tmp_path / "part2.csv"]).relations == ("edge",)


@pytest.mark.parametrize(
    "columns",
    [("who", "VERB", "what"), "who,verb,what", {"tail": "what", "head": "who", "relation": "verb"}, (2, 1, 0)],
)
def test_columns_settle_a_table(tmp_path, columns):
    text = "A title\n" + written([("what", "verb", "who", "when"), *((*fact[::-1], 2027) for fact in FACTS)])
    assert list(load_text(tmp_path, text, columns=columns, header=columns == (2, 1, 0) or None).triples()) == FACTS


@pytest.mark.parametrize("columns", [("a", "b", "c"), (0, 1, 7), (0, 0, 1), "head", 5])
def test_wrong_columns_are_refused(tmp_path, columns):
    with pytest.raises(folq.DataError, match="columns"):
        load_text(tmp_path, FORMS["header"], columns=columns)


def test_neo4j_ids_that_clash_are_not_merged(tmp_path):
    header = ":START_ID(Person),:END_ID(Film),:TYPE\n"
    assert len(load_text(tmp_path, header + "1,2,saw\n")) == 1
    with pytest.raises(folq.DataError, match="'1' is both a Person and a Film"):
        load_text(tmp_path, header + "1,1,saw\n")


def test_a_rare_first_fact_that_recurs_late_is_no_header(tmp_path):
    rows = [("x", "rare", "y"), *((f"a{i}", "r", f"b{i}") for i in range(2000)), ("y", "r", "a0")]
    assert len(load_text(tmp_path, written(rows))) == len(rows)


def test_a_folders_unusable_labels_file_is_reported_but_does_not_stop_it(tmp_path):
    (tmp_path / "train.tsv").write_text(TSV)
    (tmp_path / "labels.txt").write_text("0\n1\n")
    assert "not read" in folq.load(tmp_path).notes[-1]


def test_many_names_get_the_same_ids_as_few(monkeypatch):
    facts = [(f"n{i % 700}", f"r{i % 3}", "\ud800" if i == 2000 else f"n{i * 7 % 1900}") for i in range(4000)]
    expected = folq.load(facts)
    monkeypatch.setattr(builder, "_NAMES_IN_CACHE", 10)
    graph = folq.load(facts)
    assert (list(graph.triples()), graph.entities) == (facts, expected.entities)


def test_a_late_broken_row_is_found(tmp_path):
    with pytest.raises(folq.DataError, match="line 10002"):
        load_text(tmp_path, "\n" + TSV * 2500 + "a\tr\n")


def test_a_fact_that_reads_like_a_header_is_kept(tmp_path):
    text = "source\ttype\tobject\nriver\ttype\tplace\n"
    assert len(load_text(tmp_path, text + "river\thas\tsource\n")) == 3
    assert len(load_text(tmp_path, "# 1 Hits\ttype\talbum\n" + text)) == 3
    assert [len(load_text(tmp_path, text, header=header)) for header in (True, False)] == [1, 2]
    assert len(load_text(tmp_path, text.replace("object", "target"))) == 1
    with pytest.raises(folq.DataError, match="is this a header"):
        load_text(tmp_path, text)


def test_triples_in_memory():
    assert list(folq.load(iter(FACTS)).triples()) == FACTS
    assert list(folq.load([(1, "next", 2)]).triples()) == [("1", "next", "2")]
    frame = pandas.DataFrame(FACTS, columns=["Subject", "Predicate", "Object"])
    assert list(folq.load(frame[["Object", "Subject", "Predicate"]]).triples()) == FACTS


@pytest.mark.parametrize(
    "source", [None, 5, [], [("a", "r")], [("a", "r", None)], [("a", "r", float("nan"))], "nowhere", ""]
)
def test_other_sources_are_refused(source):
    with pytest.raises(folq.DataError):
        folq.load(source)


def test_a_folder_loads_whole_and_remembers_its_splits(tmp_path):
    (tmp_path / "Train.TSV").write_text("a\tr\tb\nb\tr\tc\n")
    (tmp_path / "test.csv").write_text("a,r,b\nc,r,new\n")
    graph = folq.load(tmp_path)
    assert (len(graph), graph.entities) == (3, ("a", "b", "c", "new"))
    assert list(graph.triples("test")) == [("c", "r", "new")]
    (tmp_path / "train.csv").write_text("a,r,b\n")
    with pytest.raises(folq.DataError, match="could be the train split"):
        folq.load(tmp_path)


def test_added_facts_count_at_once_and_a_bad_one_adds_nothing():
    graph, query = folq.load([("a", "r", "b")]), folq.query("r(a, ?X)")
    before = query.answer(graph)
    graph.add([("a", "r", "A"), ("a", "r", "b")])
    with pytest.raises(folq.DataError, match="fact 2"):
        graph.add([("a", "r", "z"), ("a", "r")])
    assert [answer.entity for answer in query.answer(graph)] == ["A", "b"]
    assert ([answer.entity for answer in before], len(graph), len(graph.entities)) == (["b"], 2, 3)


def test_the_embedded_world(world):
    assert {("Brazil", "borders", "Peru"), ("Brazil", "speaks", "Portuguese")} <= set(world.triples())
    assert world.find("singapore") == ["Singapore", "Singapore (city)", "Singapore Dollar", "Asia/Singapore"]
    assert world.find("Portugese")[0] == "Portuguese"
