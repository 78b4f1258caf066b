"""Learning from labels and descriptions, with a tiny random encoder. Its input embeddings tell words apart."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pytest
import torch

import folq
from folq.backends.fuzzy.feature_names import WITH_TEXT
from folq.backends.fuzzy.features import FeatureExtractor, Links
from folq.backends.fuzzy.walks import END_CHANNELS, PAIR_CHANNELS
from folq.backends.text import encoder as encoder_module
from folq.backends.text.cache import EncodingCache
from folq.backends.text.files import find_encoder
from folq.backends.text.texts import Text, texts_of
from folq.backends.text.words import find_overlaps, word_keys
from folq.cli.train import main
from folq.errors import DataError, ModelError
from folq.evaluation.splits import learnable
from folq.training.corpus import Corpus

transformers = pytest.importorskip("transformers")

SOUNDS = {"dog": "barks", "cat": "purrs", "cow": "moos", "owl": "hoots", "bee": "hums", "frog": "croaks"}
FILLERS = ["small", "large", "brown", "white", "young", "old", "tame", "wild", "quick", "slow", "shy", "bold"]
QUICK = {"steps": 30, "validate": False, "progress": False}


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOLQ_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    resolve = socket.getaddrinfo

    def checked(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return resolve(host, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", checked)
        yield


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder, words = tmp_path_factory.mktemp("encoder"), ["?", *SOUNDS, *SOUNDS.values(), *FILLERS]
    tokeniser = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="?"))
    tokeniser.pre_tokenizer = pre_tokenizers.Whitespace()
    tokeniser.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    return folder


def zoo(**others):
    """Only its description says what kind an animal is. The `others` have no facts."""
    rng, kinds = np.random.default_rng(0), list(SOUNDS)
    facts = [(f"a{i}", "kind", kinds[i % 6]) for i in range(300)] + [(f"a{i}", "in", f"p{i // 7}") for i in range(300)]
    descriptions = {f"a{i}": " ".join([SOUNDS[kinds[i % 6]], *rng.choice(FILLERS, 2)]) for i in range(300)}
    return folq.load(
        facts,
        nodes=pa.table({"id": [*descriptions, *others], "description": [*descriptions.values(), *others.values()]}),
    )


@pytest.fixture(scope="module")
def saved(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    folq.train(zoo(x1="hoots shy old"), text=encoder, steps=300, progress=False, out=folder)
    return folder


@pytest.fixture
def no_encoder(monkeypatch, tmp_path):
    monkeypatch.setenv("FOLQ_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("folq.backends.text.store.find_encoder", lambda _: None)


def best(text, kg, model):
    return folq.query(text).answer(kg, model=model, top=1)[0]


def test_an_entity_with_only_text_is_asked_about_and_predicted(saved, no_encoder):
    kg = zoo(x1="hoots shy old")
    kind, owl = (folq.query(text).answer(kg, model=saved, top=51) for text in ("kind(x1, ?K)", "kind(?A, owl)"))
    assert kind[0].values == ("owl",)
    assert kind[0].score > 5 * kind[1].score
    assert owl[50].values == ("x1",)
    assert owl[50].score == pytest.approx(kind[0].score, rel=1e-3)


def test_its_evidence_is_an_entity_with_a_like_text(saved):
    kg = zoo(x5=zoo().descriptions["a153"])
    (reason,) = best("kind(x5, ?K)", kg, saved).why().facts[0].evidence
    (peer, *rest), *_ = reason.facts
    assert rest == ["kind", "owl"]
    assert kg.descriptions[peer] == kg.descriptions["x5"]


def test_an_entity_that_appears_after_training_is_encoded(saved, capfd):
    kg, model = zoo(x2="moos bold white", x3="hums young wild"), folq.load_model(saved)
    assert [best(f"kind({name}, ?K)", kg, model).values for name in ("x2", "x3")] == [("cow",), ("bee",)]
    assert capfd.readouterr().err == ""


def test_without_the_encoder_only_new_text_goes_unused(saved, no_encoder):
    with pytest.warns(UserWarning, match="text of 1 new entities is not used: the encoder .* is not on this machine"):
        assert best("kind(x1, ?K)", zoo(x1="hoots shy old", x4="purrs"), saved).values == ("owl",)


def test_the_model_keeps_the_text_of_its_entities(saved, no_encoder):
    kg, query = zoo(), folq.query("kind(a1, ?K)")
    bare = folq.load(list(kg.triples()))
    assert query.scores(bare, model=saved) == pytest.approx(query.scores(kg, model=saved))


def test_text_features_are_the_same_from_both_ends(saved):
    backend, edges = folq.load_model(saved).backend, learnable(zoo()).edges()
    extractor = FeatureExtractor(backend, WITH_TEXT, edges, backend.texts.of_known())
    heads, tails = np.random.default_rng(0).integers(edges.entity_count, size=(2, 200))
    relations, rows = np.arange(200) % 4, np.arange(200)
    unwalked = np.zeros((200, 2 * len(END_CHANNELS) + len(PAIR_CHANNELS)), np.float32)
    forward = extractor.describe(heads, relations, Links(rows, tails, unwalked))
    backward = extractor.describe(tails, relations ^ 1, Links(rows, heads, unwalked))
    torch.testing.assert_close(forward.pairs, backward.pairs, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(forward.ends, backward.ends.flip(1), atol=1e-3, rtol=1e-3)
    in_rows = extractor.text.scores(heads, relations, 1)[rows, tails]
    torch.testing.assert_close(in_rows, forward.pairs[:, WITH_TEXT.pair.index("text_score")], atol=1e-3, rtol=1e-3)


def test_a_text_is_encoded_once(encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FOLQ_CACHE", str(tmp_path))
    facts = [("dog", "likes", "cat"), ("cat", "likes", "owl")]
    options = QUICK | {"text": encoder, "progress": True}
    first = folq.train(facts, **options)
    assert f"Encoding 3 texts with {encoder}; 0 are in the cache" in capsys.readouterr().err
    folq.train([*facts, ("owl", "likes", "bee")], **options)
    assert f"Encoding 1 texts with {encoder}; 3 are in the cache" in capsys.readouterr().err
    monkeypatch.setattr(encoder_module.Encoder, "__init__", None)
    torch.testing.assert_close(folq.train(facts[::-1], **options).backend.state_dict(), first.backend.state_dict())


def test_a_damaged_cache_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FOLQ_CACHE", str(tmp_path))
    (tmp_path / "encodings").mkdir()
    (tmp_path / "encodings" / "abc.sqlite").write_text("not a database" * 100)
    with pytest.raises(ModelError, match=r"cannot keep encodings in .*abc\.sqlite"):
        EncodingCache("abc").get([Text("dog", "")])


@pytest.mark.parametrize(
    ("others", "text", "difference"),
    [({"x1": "moos"}, True, "a different text"), ({"x1": "hoots shy old"}, False, "a different encoder")],
)
def test_resuming_needs_the_same_text(saved, encoder, others, text, difference):
    options = {"steps": 300, "progress": False, "out": saved, "resume": True}
    assert folq.train(zoo(x1="hoots shy old"), text=encoder, **options).backend.texts is not None
    with pytest.raises(ModelError, match=difference):
        folq.train(zoo(**others), text=text and encoder, **options)


def test_the_command_takes_a_folder(encoder, tmp_path):
    (tmp_path / "facts.tsv").write_text("dog\tlikes\tcat\ncat\tlikes\towl\n")
    arguments = [tmp_path / "facts.tsv", "--out", tmp_path / "model", "--steps", 10, "--text", encoder]
    assert main(list(map(str, arguments))) == 0
    assert folq.load_model(tmp_path / "model").sizes["text"]["encoder"] == str(encoder)


def test_what_cannot_use_text_is_refused(encoder, tmp_path):
    with pytest.raises(ModelError, match="only the fuzzy model learns from text"):
        folq.train("world", "cyle", text=encoder)
    with pytest.raises(DataError, match="no entity of train has a label"):
        folq.train([("Q1", "P1", "/m/02_vv")], text=encoder)
    with pytest.raises(ModelError, match="text must be True"):
        folq.train("world", text=3)
    with pytest.raises(ModelError, match="neither a folder nor a name"):
        folq.train("world", text=tmp_path / "absent")
    with pytest.raises(ModelError, match=r"cannot read .*config\.json"):
        folq.train("world", text=tmp_path)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"num_hidden_layers": 2}, "its weights lack encoder.layer.1"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}, "custom code"),
    ],
)
def test_an_encoder_that_is_incomplete_or_has_its_own_code_is_refused(encoder, tmp_path, changes, reason):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    (folder / "config.json").write_text(json.dumps(json.loads((encoder / "config.json").read_text()) | changes))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ModelError, match=f"cannot use .* as an encoder: .*{reason}"):
        encoder_module.Encoder(find_encoder(str(folder)), torch.device("cpu"))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def hub(encoder, tmp_path, monkeypatch):
    """A model hub on this machine. It has `tests/whole`, and breaks off the weights of `tests/cut`."""
    import huggingface_hub

    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            if not self.path.startswith(("/tests/whole/", "/tests/cut/")):
                self.send_error(404)
                return b""
            body = (encoder / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return b"" if self.path.startswith("/tests/cut/") and self.path.endswith(".safetensors") else body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        assert huggingface_hub.hf_hub_url("tests/whole", "config.json").startswith(endpoint)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda _: None)  # Between its retries.
        yield requests
        server.shutdown()


def test_only_training_downloads_and_only_once(hub, encoder, capfd):
    assert find_encoder("tests/whole") is None
    assert not hub
    assert Corpus.of("tests/whole", {}, progress=True).files.digest == find_encoder(str(encoder)).digest
    hub.clear()
    Corpus.of("tests/whole", {}, progress=True)
    assert not hub
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("name", "reason"), [("tests/absent", "404"), ("tests/cut", "complete message")])
def test_a_failed_download_is_a_clear_error(hub, tmp_path, capfd, name, reason):
    with pytest.raises(ModelError, match=f"cannot download the encoder {name}: .*{reason}"):
        folq.train("world", text=name, out=tmp_path / "model")
    assert find_encoder(name) is None
    assert not (tmp_path / "model").exists()
    assert capfd.readouterr().err == ""


def test_names_count_as_text_where_they_are_words():
    names = ["http://example.org/NewYork", "Apollo_11", "東京", "Q60", "Gene::1017", "/m/02_vv", "17", "Q1"]
    kg = folq.load([(name, "r", "Q1") for name in names], labels={"Q60": "Big\n Apple"}, descriptions={"Q1": "all"})
    expected = ["New York", "Apollo 11", "東京", "Big Apple", "all"]
    assert [str(text) for text in texts_of(kg, names).values()] == expected


def test_overlaps_of_words():
    texts = [Text("red oak", "tall Oak Trees of America"), Text("oak tree", ""), Text("American elm", ""), Text("", "")]
    out = np.empty((3, 3), np.float32)
    find_overlaps(word_keys(texts), np.zeros(3, np.int64), np.arange(1, 4), out)
    assert pytest.approx(np.array([[0.8, 1, 0.5], [0, 0.5, 0], [0, 0, 0]])) == out.T
