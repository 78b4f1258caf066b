import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from parity_models import EMBEDDINGS, our_names, read_parity
from safetensors.torch import load_file, save_file

import folq
from folq.backends.bundle import read_bundle, write_bundle

RELEASED = Path(__file__).parent / "released"
QUERY = folq.query("exists V: borders(Brazil, V) and speaks(V, ?L)")


@pytest.mark.parametrize("name", ["fuzzy", "bidag", "cyle"])
def test_a_moved_folder_gives_the_same_model(world, tmp_path, name):
    model = folq.train(world, name, steps=2, validate=False, progress=False)
    model.save(tmp_path / "new" / "model")
    loaded = folq.load_model(shutil.move(tmp_path / "new" / "model", tmp_path / "moved"))
    np.testing.assert_array_equal(QUERY.scores(world, loaded), QUERY.scores(world, model))
    np.testing.assert_array_equal(loaded.held_out, model.held_out)
    assert (loaded.name, loaded.training) == (name, model.training)


def test_nothing_is_overwritten_unasked(cyle, tmp_path):
    cyle.save(tmp_path / "model")
    with pytest.raises(folq.ModelError, match="already holds a model"):
        cyle.save(tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    cyle.save(tmp_path / "model", overwrite=True)
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"
    with pytest.raises(folq.ModelError, match="holds other files"):
        cyle.save(tmp_path, overwrite=True)
    with pytest.raises(folq.ModelError, match="cannot write"):
        cyle.save(tmp_path / "model" / "notes.txt")


def test_a_full_disk_leaves_the_older_model_whole(cyle, tmp_path, monkeypatch):
    cyle.save(tmp_path)
    before, write = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_bytes

    def fill_up(path, content):
        write(path, content[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(folq.ModelError, match="No space"):
        cyle.save(tmp_path, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_crash_while_replacing_leaves_one_model_whole(cyle, fuzzy, tmp_path, monkeypatch):
    cyle.save(tmp_path)
    replace = Path.replace

    def crash(source, target):
        if Path(target) == tmp_path / "names.json":
            raise SystemExit
        return replace(source, target)

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(Path, "replace", crash)
        fuzzy.save(tmp_path, overwrite=True)
    assert folq.load_model(tmp_path).name == "fuzzy"
    cyle.save(tmp_path, overwrite=True)
    assert (folq.load_model(tmp_path).name, len(list(tmp_path.iterdir()))) == ("cyle", 3)


@pytest.mark.parametrize("name", ["settings.json", "names.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_an_error(cyle, tmp_path, name):
    cyle.save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(folq.ModelError, match="damaged"):
        folq.load_model(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(folq.ModelError, match=name):
        folq.load_model(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade folq"),
        ({"format": "other"}, "not hold a folq model"),
        ({"backend": "json:loads"}, "unknown backend"),
        ({"sizes": {"dim": 8, "gamma": 1, "hidden": 8}}, "do not belong together"),
    ],
)
def test_foreign_settings_are_an_error(cyle, tmp_path, change, message):
    cyle.save(tmp_path)
    settings = tmp_path / "settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | change))
    with pytest.raises(folq.ModelError, match=message):
        folq.load_model(tmp_path)


@pytest.fixture
def saved(tmp_path):
    folq.load_model(RELEASED / "fuzzy").save(tmp_path)
    return tmp_path


def flip(path, place):
    damaged = bytearray(path.read_bytes())
    damaged[place] ^= 1
    path.write_bytes(damaged)


@pytest.mark.parametrize(("name", "text"), [("names.json", b'"p1'), ("settings.json", b'"seed": ')])
def test_a_flipped_bit_that_leaves_valid_json_is_an_error(saved, name, text):
    flip(saved / name, (saved / name).read_bytes().index(text) + (1 if name == "names.json" else len(text)))
    with pytest.raises(folq.ModelError, match=f"{name} does not match its checksum"):
        folq.load_model(saved)


def test_a_flipped_bit_in_any_tensor_is_an_error(saved):
    path = saved / "model.safetensors"
    whole = path.read_bytes()
    header_end = 8 + int.from_bytes(whole[:8], "little")
    for name, entry in json.loads(whole[8:header_end]).items():
        if name != "__metadata__":
            path.write_bytes(whole)
            flip(path, header_end + entry["data_offsets"][0])
            with pytest.raises(folq.ModelError, match="safetensors does not match its checksum"):
                folq.load_model(saved)


def test_a_flipped_bit_in_a_checkpoint_is_an_error(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    write_bundle(path, read_bundle(RELEASED / "fuzzy-unfinished" / path.name))
    flip(path, path.stat().st_size // 2)
    with pytest.raises(folq.ModelError, match="does not match its checksum"):
        folq.load_model(tmp_path)


def test_other_line_ends_are_no_damage(saved):
    for path in saved.glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert folq.load_model(saved).name == "fuzzy"


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("rule_steps", (0, 0), -1, "rule_steps holds an index"),
        ("rule_steps", (0, 1), 8, "rule_steps holds an index"),
        ("rule_steps", (0, slice(1, 3)), torch.tensor([-1, 0]), "lacks a step"),
        ("rule_relations", -1, 8, "rule_relations holds an index"),
        ("rule_relations", 0, 7, "out of order"),
        ("profiled", 0, 1 << 40, "profiled holds an index"),
        ("profiled", 0, -1, "profiled holds an index"),
        ("held_out", (0, 1), 4, "name nothing"),
        ("held_out", (0, 2), -1, "name nothing"),
    ],
)
def test_a_file_with_no_checksum_has_its_indices_checked(tmp_path, name, place, value, message):
    path = shutil.copytree(RELEASED / "fuzzy", tmp_path / "model") / "model.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items()}
    tensors[name][place] = value
    save_file(tensors, path)
    with pytest.raises(folq.ModelError, match=message):
        folq.load_model(path.parent)


def test_a_checkpoints_guessed_facts_are_checked(tmp_path):
    contents = read_bundle(RELEASED / "cyle-unfinished" / "checkpoint.safetensors")
    contents["state"]["guesses"] = np.array([[0, 0, 33]]), np.ones(1, np.float32)
    write_bundle(tmp_path / "checkpoint.safetensors", contents)
    with pytest.raises(folq.ModelError, match="name nothing"):
        folq.train(RELEASED / "facts.tsv", "cyle", steps=40, sizes={"dim": 8, "hidden": 8}, out=tmp_path, resume=True)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory"), MemoryError()])
def test_a_lack_of_memory_is_not_called_damage(monkeypatch, error):
    monkeypatch.setattr(torch.nn.Module, "to", Mock(side_effect=error))
    with pytest.raises(folq.ModelError, match="ran out of memory") as refusal:
        folq.load_model(RELEASED / "cyle")
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_format_version_1_opens(tmp_path, name):
    """Written out here, not by `save`, so that a change to the format cannot pass unnoticed."""
    parity = read_parity(name)
    sizes = dict(parity["config"], dim=parity["config"]["d"])
    sizes = {key: sizes[key] for key in sizes.keys() & {"dim", "gamma", "layers", "heads", "hidden"}}
    settings = {"format": "folq-model", "version": 1, "backend": name, "sizes": sizes, "training": {}}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    (tmp_path / "names.json").write_text(json.dumps({"entities": list("012345678"), "relations": list("pqr")}))
    tensors = our_names(name, {key: torch.tensor(value) for key, value in parity["parameters"].items()})
    save_file({**tensors, "held_out": torch.empty(0, 3, dtype=torch.int64)}, tmp_path / "model.safetensors")

    case, graph = parity["cases"][0], folq.load([(i, "p", i) for i in range(9)])
    anchor, (direction,) = case["query"]
    graph.add([(0, "q", 0), (0, "r", 0)])
    text = f"{'pqr'[direction // 2]}({'?X, {}' if direction % 2 else '{}, ?X'})".format(anchor)
    np.testing.assert_allclose(folq.query(text).scores(graph, tmp_path), case["scores"], atol=1e-4)


def test_a_fuzzy_model_of_format_version_1_keeps_its_rules_in_both_directions(tmp_path):
    """Written out here, not by `save`."""
    rng = np.random.default_rng(0)
    shapes = {"entity_vectors": (6, 4), "relation_vectors": (4, 4), "rule_weights": (2, 4), "profiles": (2, 5, 5)}
    shapes |= {"calibrator.relations": (4, 16), "calibrator.pair.weight": (4, 27)}
    layers = {"source": (4, 32), "candidate.0": (2, 4), "candidate.2": (1, 2), "other_source.0": (16, 16)}
    layers |= {"other_source.2": (2, 16), "other_target.0": (16, 7), "other_target.2": (1, 16)}
    for name, shape in layers.items():
        shapes |= {f"calibrator.{name}.weight": shape, f"calibrator.{name}.bias": shape[:1]}
    tensors = {name: torch.tensor(rng.uniform(-0.4, 0.4, shape), dtype=torch.float32) for name, shape in shapes.items()}
    for name, width in {"source": 16, "pair": 27, "target": 7}.items():
        tensors[f"calibrator.{name}_scale.centre"] = torch.zeros(width)
        tensors[f"calibrator.{name}_scale.spread"] = torch.full((width,), 2.0)
    tensors |= {"rule_relations": torch.tensor([0, 0]), "rule_steps": torch.tensor([[0, 1, 0], [2, -1, -1]])}
    tensors |= {"rule_weights": tensors["rule_weights"].abs(), "profiled": torch.arange(4)}
    save_file({**tensors, "held_out": torch.empty(0, 3, dtype=torch.int64)}, tmp_path / "model.safetensors")
    sizes = {"dim": 4, "hidden": 4, "rules": 2, "profiled": 5}
    settings = {"format": "folq-model", "version": 1, "backend": "fuzzy", "sizes": sizes, "training": {}}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    (tmp_path / "names.json").write_text(json.dumps({"entities": list("abcdef"), "relations": list("pq")}))

    graph = [tuple(fact) for fact in ("apb", "cpb", "cpd", "aqe", "fqf")]
    model = folq.load_model(tmp_path)
    assert torch.equal(model.backend.entity_vectors, tensors["entity_vectors"])
    assert model.backend.rule_relations.tolist() == [0, 0, 1, 1]
    assert model.backend.rule_steps[:, :3].tolist() == [[0, 1, 0], [2, -1, -1], [1, 0, 1], [3, -1, -1]]
    assert torch.equal(model.backend.rule_weights[:2, :4], tensors["rule_weights"])
    assert torch.equal(model.backend.rule_weights[2:, 4:], tensors["rule_weights"])
    assert {row.entity for row in folq.query("p(a, ?X)").answer(graph, model, top=3)} == set("bde")
