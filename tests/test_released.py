"""Files that release 0.1.0 wrote, with the answers that it gave from them. `released/write.py` says how."""

import json
import shutil
import warnings
from pathlib import Path

import pytest

import folq
from folq.training.embedding import recipes

RELEASED = Path(__file__).parent / "released"
FACTS = RELEASED / "facts.tsv"
MODELS = json.loads((RELEASED / "models.json").read_text())
UNFINISHED = [name for name in MODELS if (RELEASED / name / "checkpoint.safetensors").exists()]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_scores_that_it_gave(name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = folq.load_model(RELEASED / name)
    assert any("unfinished" in str(warning.message) for warning in caught) == (name in UNFINISHED)
    for text, rows in MODELS[name]["answers"].items():
        found = folq.query(text).answer(FACTS, model, top=33)
        scores = {entity: score for entity, score, _ in rows}
        if model.name == "fuzzy":  # It has a new calibrator.
            assert {row.entity for row in found} == set(scores)
            assert any(note.startswith("uncalibrated") for note in found.notes)
        else:
            assert {row.entity: row.score for row in found} == pytest.approx(scores, rel=1e-3, abs=1e-5)
        assert {row.entity for row in found if row.known} == {entity for entity, _, known in rows if known}


@pytest.mark.parametrize("name", ["fuzzy", "bidag", "cyle"])
def test_a_finished_run_keeps_its_record_and_is_not_trained_again(tmp_path, name):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    model = folq.train(FACTS, **MODELS[name]["options"], out=folder, resume=True, progress=False)
    assert model.training == json.loads((RELEASED / name / "settings.json").read_text())["training"]
    assert folq.evaluate(model, FACTS, detailed=False)["1p"].queries > 0  # On the facts that it held out.


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_checkpoint_resumes_to_a_finished_model(tmp_path, monkeypatch, capsys, name):
    if name == "cyle-in-teacher":
        monkeypatch.setattr(recipes, "_LEAST_MINUTES_FOR_TEACHER", 0)
    folder, options = shutil.copytree(RELEASED / name, tmp_path / name), MODELS[name]["options"]
    folq.train(FACTS, **options, out=folder, resume=True)
    assert "Resuming from step" in capsys.readouterr().err
    assert not (folder / "checkpoint.safetensors").exists()
    model = folq.load_model(folder)
    last_step = model.training["history"][-1]["step"]
    assert last_step == options["steps"] if "steps" in options else last_step > 4
    assert any(not row.known for row in folq.query("knows(p0, ?X)").answer(FACTS, model))


def test_a_saved_graph_opens_whole():
    graph, expected = folq.load(RELEASED / "graph.folq"), json.loads((RELEASED / "graph.json").read_text())
    assert list(graph.entities) == expected["entities"]
    assert list(graph.relations) == expected["relations"]
    assert graph.labels == expected["labels"]
    for split, triples in expected["splits"].items():
        assert sorted(graph.triples(split)) == sorted(map(tuple, triples))
    for text, entities in expected["answers"].items():
        assert sorted(row.entity for row in folq.query(text).answer(graph)) == entities
