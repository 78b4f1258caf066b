"""Tables of facts in the layouts of other programs, and the questions that folq asks about the rest."""

import json
import random

import networkx
import pandas
import pytest
from test_loading import load_text, written

import folq


def facts(text):
    """`a r b; c r d` as a set of triples."""
    return {tuple(fact.split()) for fact in text.split(";")}


READ = {
    "Gephi, undirected": ("Source,Target,Type,Weight\nann,bob,Undirected,2\n", "ann edge bob; bob edge ann"),
    "Gephi, kinds": ("Source,Target,Type,Kind\na,b,Directed,pays\na,b,Directed,owes\n", "a pays b; a owes b"),
    "Gephi's export": (
        "Source,Target,Type,Id,Label,timeset,Weight\na,b,Directed,0,,,1.0\nb,c,Undirected,1,,,2.0\n",
        "a edge b; b edge c; c edge b",
    ),
    "Gephi, some labels": ("source;target;type;label\na;b;directed;pays\nb;c;;\n", "a pays b; b edge c"),
    "a relation called directed": ("head,type,tail\nVarda,directed,Cleo\n", "Varda directed Cleo"),
    "directed among relations": ("source,target,type\na,b,directed\nc,b,acted\n", "a directed b; c acted b"),
    "a column for direction": ("from,to,rel,directed\na,b,r,no\nb,c,r,yes\n", "a r b; b r a; b r c"),
    "reversed rows": ("from,to,rel,direction\na,b,r,forward\nb,c,r,reverse\n", "a r b; c r b"),
    "another kind of direction": ("from,to,rel,direction\na,b,r,up\nb,c,r,down\n", "a r b; b r c"),
    "KGX": ("subject\tpredicate\tobject\tnegated\na\tr\tb\tFalse\na\tr\tc\tTrue\na\tr\td\t\n", "a r b; a r d"),
    "a qualifier": ("subject,qualifier,relation,object\na,,r,b\na,NOT,r,c\n", "a r b"),
    "1 and -1": ("a\tr\tb\t1\na\tr\tc\t-1\n", "a r b"),
    "a label of truth": ("head,relation,tail,label\na,r,b,1\na,r,c,0\n", "a r b"),
    "true and false edges": ("source,target,label\na,b,true\na,c,false\n", "a edge b"),
    "a signed weight": ("source,target,weight\na,b,1\na,c,-1\n", "a edge b; a edge c"),
    "routes": ("origin,destination,count\nAAA,BBB,12\nAAA,CCC,3\n", "AAA edge BBB; AAA edge CCC"),
    "a value on each edge": ("source,target,value\na,b,3\n", "a edge b"),
    "Neo4j, a property": (":START_ID,role,:END_ID\nann,Neo,matrix\n", "ann edge matrix"),
    "Neo4j, in full": (
        ':START_ID(P),roles:string[],x:IGNORE,f:END_ID(F),:TYPE,type\nann,"a;b",x,up,ACTED,big\n',
        "ann ACTED up",
    ),
    "APOC, edges alone": ("_id,_start,_end,_type\n9,a,b,R\n", "a R b"),
    "Neptune, no label": ("~id,~from,~to,since:Int\ne1,a,b,1999\n", "a edge b"),
    "KGTK": (
        "node1\tlabel\tnode2\nowl\teats\tvole\n#fox\teats\thare\n# a remark\nstoat\teats\t\n",
        "owl eats vole",
    ),
    "KGTK, blank and undirected": ("node1\tlabel\tnode2\na\t\tb\nb\t_kin\tc\n", "a edge b; b _kin c; c _kin b"),
    "Hetionet": ("source\ttarget\tmetaedge\na\tb\tCtD\n", "a CtD b"),
    "STRING": ("protein1 protein2 combined_score\na b 490\nb a 490\n", "a edge b; b edge a"),
    "SNAP": ("# Undirected graph: x.txt\n# FromNodeId\tToNodeId\n1\t2\n", "1 edge 2; 2 edge 1"),
    "KONECT": ("% sym unweighted\n% 1 2 2\n1 2\n", "1 edge 2; 2 edge 1"),
    "networkx": ("ash elm {}\nelm oak {'weight': np.float64(0.5)}\n", "ash edge elm; elm edge oak"),
    "networkx, relations": ("a,b,{'type': 'r', 'n': 1}\nb,c,{'type': 's', 'negated': True}\n", "a r b"),
    "comments between rows": ("a r b\n# a remark\n#1 r c\n", "a r b; #1 r c"),
    "Markdown": ("subject | relation | object\n--- | --- | ---\nowl | eats | vole\n", "owl eats vole"),
    "Markdown in prose": (
        "# Birds\n\nSome, of many.\n\n| from | to |\n|:-|--:|\n| a\\|b | c |\n\nThat is all.\n",
        "a|b edge c",
    ),
    "a fenced table": ("```csv\nh,r,t\na,p,b\n```\n", "a p b"),
    "Markdown in a cell": ('h,r,t,note\na,r,b,"x | y\n--- | ---\n1 | 2"\n', "a r b"),
    "numbers for tails": ("ann age 30\nbob age 41\nann height 170\n", "ann age 30; bob age 41; ann height 170"),
    "a rare first row": (
        "kiwi,lays,egg\nowl,eats,vole\nfox,eats,hare\n",
        "kiwi lays egg; owl eats vole; fox eats hare",
    ),
    "a rare first row of names": (
        "Emma author Austen\nAnn knows Bob\nBob knows Cy\n",
        "Emma author Austen; Ann knows Bob; Bob knows Cy",
    ),
    "a maze": ("start,end\nstart,a\na,end\n", "start edge end; start edge a; a edge end"),
}


@pytest.mark.parametrize("name", READ)
def test_a_table_gives_the_facts_that_it_means(tmp_path, name):
    text, expected = READ[name]
    assert set(load_text(tmp_path, text).triples()) == facts(expected)


RATINGS = "".join(f"u{i % 37},m{i % 53},{i % 5}\n" for i in range(200))
ASKED = {
    "weights": ("ash elm 3\nelm oak 1\noak ash 7\n", "may be a weight"),
    "weights in a tree": ("root a 1\nroot b 2\na c 3\n", "may be a weight"),
    "weights in a star": ("hub a 1\nhub b 2\nhub c 3\n", "may be a weight"),
    "a few ratings": ("Ann,Up,5\nBob,Up,3\nAnn,Jaws,4\n", "may be a weight"),
    "numbers with weights": ("0 1 3\n1 2 5\n2 0 7\n", "hold entities"),
    "ratings": (RATINGS, "so few values"),
    "the relation last": ("ann,bob,PAYS\nbob,cy,PAYS\ncy,ann,OWES\n", "hold entities"),
    "the relation first": ("PAYS,ann,bob\nPAYS,bob,cy\nOWES,cy,ann\n", "hold entities"),
    "attributes": ('a\tb\t{"n": 1}\nc\td\t{"n": 2}\n', "holds attributes"),
    "a count above ids": ("2\n0 1 0\n5 7 1\n", "OpenKE"),
    "counts above edges": ("3 2\n1 2\n2 3\n", "a line of counts"),
    "0 and 1": ("a\tr\tb\t1\na\tr\tc\t0\n", "marks false rows"),
    "signs by another name": ("head,relation,tail,y\na,r,b,1\na,r,c,-1\n", "marks false rows"),
    "labels that may be relations": ("source,target,label\na,b,1\na,c,0\n", "marks false rows"),
    "an unknown mark": ("s,p,o,negated\na,r,b,no\na,r,c,maybe\n", "line 3: cannot tell what 'maybe'"),
    "two Markdown tables": ("h|r|t\n--|--|--\na|r|b\n\nx|y\n--|--\n1|2\n", "line 5: a second table"),
    "spaces in networkx's names": ("a b {}\nNew York b {}\n", "line 2: not two names"),
    "pandas' header": ("0,1,2\nann,likes,bob\n", "is this a header"),
    "an unknown header": ("Hunter,Deed,Victim\nowl,eats,vole\nfox,fears,owl\n", "is this a header"),
}


@pytest.mark.parametrize("name", ASKED)
def test_a_doubtful_table_is_refused_with_the_reason(tmp_path, name):
    text, reason = ASKED[name]
    with pytest.raises(folq.DataError, match=reason):
        load_text(tmp_path, text)


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    "text",
    [
        "name,habitat,prey\nowl,barn,vole\nfox,wood,hare\nstoat,wood,vole\n",
        "animal,habitat,prey\nowl,barn,vole\nfox,wood,hare\nstoat,wood,vole\n",
        "species,habitat,prey\nowl,barn,vole\nfox,wood,hare\n",
        "name,habitat,prey\nowl,barn,vole\n",
        "name,type,origin\nowl,bird,Kent\nfox,mammal,Fife\n",
        "id,name,born,city\n1,Ann,1990,Oslo\n2,Bob,1985,Rome\n",
        "id:ID,name,:LABEL\n1,Ann,Person\n2,Bob,Person\n",
    ],
)
def test_a_table_of_nodes_is_no_table_of_facts(tmp_path, text, header):
    with pytest.raises(folq.DataError, match="nodes="):
        load_text(tmp_path, text, header=header)


@pytest.mark.parametrize(
    "text",
    [
        "left,right,n\nA,B,12\nA,C,3\nB,C,4\n",
        "user,movie,rating\nA,X,5\nA,Y,3\nB,X,4\n",
        "giver,taker,gifts\na,x,5\na,y,3\nb,x,4\n",
    ],
)
def test_saying_that_there_is_a_header_does_not_make_a_weight_a_tail(tmp_path, text):
    with pytest.raises(folq.DataError, match="may be a weight"):
        load_text(tmp_path, text, header=True)
    assert load_text(tmp_path, text, header=True, columns=(0, 1)).relations == ("edge",)


def test_weights_are_seen_in_a_sorted_file(tmp_path):
    rng = random.Random(0)
    rows = [(head, tail, rng.randrange(9000)) for head in range(300) for tail in rng.sample(range(300), 100)]
    with pytest.raises(folq.DataError, match="hold entities"):
        load_text(tmp_path, written(rows))


def test_chosen_columns_still_honour_false_rows(tmp_path):
    for text in ("a,r,b,1\na,r,c,-1\n", "x,y,z,negated\na,r,b,0\na,r,c,1\n"):
        graph = load_text(tmp_path, text, columns=(0, 1, 2), header=text.startswith("x"))
        assert list(graph.triples()) == [("a", "r", "b")]
        assert "1 marked false" in graph.notes[0]


def test_a_false_row_is_seen_wherever_it_stands(tmp_path):
    records = [{"subject": f"a{i}", "predicate": "r", "object": "b"} for i in range(1500)]
    records[-1]["negated"] = True
    frame = pandas.DataFrame(records)
    assert len(folq.load(frame)) == len(load_text(tmp_path, frame.to_csv(index=False))) == 1499
    assert len(load_text(tmp_path, "\n".join(map(json.dumps, records)), "graph.jsonl")) == 1499


@pytest.mark.parametrize("cell", ["x" * 200_000, "a, b; c d\n" * 20_000], ids=["one line", "many lines"])
@pytest.mark.parametrize("separator", ",\t")
def test_a_long_cell(tmp_path, cell, separator):
    rows = [("h", "r", "t", "note"), ("a", "p", "b", cell), ("b", "p", "c", "")]
    assert set(load_text(tmp_path, written(rows, delimiter=separator)).triples()) == facts("a p b; b p c")


def test_a_header_in_a_file_of_its_own(tmp_path):
    files = {"h1": ":START_ID,:END_ID,:TYPE\n", "b1": "ann,bob,PAYS\n", "b2": "bob,cy,OWES\n"}
    files |= {"h2": ":TYPE,:START_ID,:END_ID,note\n", "b3": "SEES,cy,ann,a;b;c\n"}
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)

    def load(names):
        return set(folq.load([tmp_path / f"{name}.csv" for name in names.split()]).triples())

    assert load("h1 b1") == load("b1 h1") == facts("ann PAYS bob")
    assert load("h1 b1 b2 h2 b3") == facts("ann PAYS bob; bob OWES cy; cy SEES ann")
    with pytest.raises(folq.DataError, match="which files belong"):
        load("b1 h1 b3 h2")


def test_apocs_export_has_nodes_and_edges(tmp_path):
    text = '"_id","_labels","name","title","type","_start","_end","_type","name"\n'
    text += '"1",":Bird:Hunter","Owl","","barn",,,,\n"2",":Rodent","","Vole","",,,,\n,,,,,"1","2","EATS","x"\n'
    graph = load_text(tmp_path, text)
    assert set(graph.triples()) == facts("1 EATS 2; 1 type barn; 2 title Vole")
    assert graph.labels == {"1": "Owl", "2": "Vole"}
    assert graph.types == {"Bird": ("1",), "Hunter": ("1",), "Rodent": ("2",)}


def test_primekg_names_its_nodes_in_each_row(tmp_path):
    text = "relation,display_relation,x_index,x_id,x_type,x_name,y_index,y_id,y_type,y_name\n"
    graph = load_text(tmp_path, text + "indication,treats,0,7,drug,Aspirin,1,7,disease,pain\n")
    assert set(graph.triples()) == facts("0 indication 1")
    assert (graph.labels, graph.types) == ({"0": "Aspirin", "1": "pain"}, {"drug": ("0",), "disease": ("1",)})


def test_sif_has_several_tails_and_lone_nodes(tmp_path):
    graph = load_text(tmp_path, "a pp b c\nalone\nb pd c\n", "graph.sif")
    assert set(graph.triples()) == facts("a pp b; a pp c; b pd c")
    assert "alone" in graph.entities
    assert set(load_text(tmp_path, "a 1\tpp\tb 2\n", "graph.sif").triples()) == {("a 1", "pp", "b 2")}
    assert len(load_text(tmp_path, "source\tmetaedge\ttarget\na\tr\tb\n", "graph.sif")) == 1


@pytest.mark.parametrize("delimiter", " \t,")
def test_what_networkx_writes_reads_back(tmp_path, delimiter):
    network = networkx.DiGraph([("a", "b", {"relation": "r", "weight": 2}), ("b", "c", {"relation": "s"})])
    networkx.write_edgelist(network, tmp_path / "graph.edgelist", delimiter=delimiter)
    assert set(folq.load(tmp_path / "graph.edgelist").triples()) == facts("a r b; b s c")


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("head,relation,tail,confidence\na,r,b,0.8\nb,r,c,\na,r,b,0.3\n", None, [0.8, 1]),
        ("source;target;Probability\na;b;0,8\nb;c;25%\n", None, [0.8, 0.25]),
        ("source,target,type,confidence\na,b,undirected,0.5\n", None, [0.5, 0.5]),
        ("who,how,what,score\na,r,b,0.8\n", "score", [0.8]),
        ("a\tr\tb\t0.8\n", 3, [0.8]),
        ("1 2 0.5\n2 3 0.25\n", "2", [0.5, 0.25]),
        ("head,relation,tail,weight\na,r,b,0.8\n", None, [1]),
        ("head,relation,tail,confidence\na,r,b,high\n", None, [1]),
    ],
)
def test_confidences(tmp_path, text, column, expected):
    assert load_text(tmp_path, text, confidence=column).confidences().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cell", "column", "message"),
    [("12", None, "line 3: '12'"), ("-0.1", None, "line 3"), ("high", None, "line 3"), ("1", "p", "no column 'p'")],
)
def test_what_is_no_confidence_is_refused(tmp_path, cell, column, message):
    with pytest.raises(folq.DataError, match=message):
        load_text(tmp_path, f"h,r,t,confidence\na,p,b,0.5\nb,p,c,{cell}\n", confidence=column)


def test_no_small_benchmark_file_is_taken_for_something_else(data):
    paths = sorted((data / "GraIL").glob("*/*.txt"))
    assert paths
    for path in paths:
        assert len(folq.load(path)) == len(set(path.read_text().splitlines()))


def test_a_negative_polarity_is_asked_about_and_each_answer_is_honoured(tmp_path):
    def load(column):
        (tmp_path / "facts.csv").write_text(f"head,relation,tail,{column}\na,r,b,positive\na,r,c,negative\n")
        return folq.load(tmp_path / "facts.csv")

    with pytest.raises(folq.DataError, match="whether 'polarity' marks false rows"):
        load("polarity")
    assert [len(load(column)) for column in ("truth", "negated", "weight")] == [1, 1, 2]


def test_one_tab_in_a_cell_does_not_make_two_columns_a_tsv(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nowl,field\tvole\nfox,hare\n")
    assert list(folq.load(tmp_path / "edges.csv").triples()) == [
        ("owl", "edge", "field\tvole"),
        ("fox", "edge", "hare"),
    ]
