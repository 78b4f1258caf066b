"""The texts that a run learns from: finding their encoder, encoding them, and reducing the encodings."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from time import monotonic

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from folq.backends.text.cache import EncodingCache, Encodings
from folq.backends.text.encoder import Encoder
from folq.backends.text.files import FEATURE, EncoderFiles, download_encoder, find_encoder
from folq.backends.text.store import EntityTexts, TextStore, name_digests
from folq.backends.text.texts import Text
from folq.extras import optional
from folq.graph.graph import Graph
from folq.training.budget import MOST_TABLE_FLOATS
from folq.training.progress import Reporter, show_time

_TEXTS_PER_WRITE = 1000
_MOST_DIM, _TEXTS_PER_DIM = 512, 4
_MOST_ANALYSED = 1 << 14
_LEAST_VARIANCE = 1e-5


@frozen(eq=False)
class Corpus:
    files: EncoderFiles
    texts: Mapping[str, Text]
    """By entity, with those that `train` lacks."""

    @classmethod
    def of(cls, encoder: str, texts: Mapping[str, Text], progress: bool) -> Corpus:
        """This is the only place that may download an encoder."""
        optional("transformers", FEATURE)
        return cls(find_encoder(encoder) or download_encoder(encoder, progress), texts)

    @property
    def identity(self) -> dict[str, str]:
        text = hashlib.sha256(json.dumps(sorted(self.texts.items())).encode()).hexdigest()
        return {"encoder": self.files.digest, "text": text}

    def store(self, graph: Graph, device: torch.device, reporter: Reporter) -> TextStore:
        """For a model of this `learnable` graph. The run's clock stands still."""
        others = [name for name in self.texts if name not in graph.entity_names.ids]
        digests = name_digests(others)
        names = [*graph.entities, *(others[place] for place in digests.argsort())]
        texts = {row: self.texts[name] for row, name in enumerate(names) if name in self.texts}
        with reporter.clock.paused():
            encodings = self._encode(list(dict.fromkeys(texts.values())), device, reporter)
            trained = [encodings[text] for row, text in texts.items() if row < len(graph.entities)]
            most = min(_MOST_DIM, MOST_TABLE_FLOATS // len(graph.entities))
            centre, components = _principal_components(trained, most)
            store = TextStore(len(graph.entities), self.files.name, self.files.digest, len(others), *components.shape)
            store.centre, store.components, store.other_names = centre, components, torch.tensor(np.sort(digests))
            store.write(EntityTexts(store.vectors, store.words), texts, encodings)
        return store

    def _encode(self, texts: Sequence[Text], device: torch.device, reporter: Reporter) -> dict[Text, Encodings]:
        cache = EncodingCache(self.files.digest)
        encodings = cache.get(texts)
        lacking = [text for text in texts if text not in encodings]
        reporter.say(f"Encoding {len(lacking):,} texts with {self.files.name}; {len(encodings):,} are in the cache")
        if not lacking:
            return encodings
        encoder = Encoder(self.files, device)
        started = monotonic()
        unwritten: dict[Text, Encodings] = {}
        done = 0
        for batch in encoder.encode(lacking):
            encodings |= batch
            unwritten |= batch
            done += len(batch)
            if len(unwritten) >= _TEXTS_PER_WRITE or done == len(lacking):
                cache.put(unwritten)
                unwritten = {}
            left = show_time((monotonic() - started) * (len(lacking) - done) / done)
            reporter.advance(0, f"encoded {done:,} of {len(lacking):,} texts, about {left} to go; for training")
        return encodings


def _principal_components(encodings: Sequence[Encodings], most: int) -> tuple[Tensor, Tensor]:
    """The centre, and [width, dim] directions that give a variance of 1. Few texts can tell only a few of them."""
    sample = torch.from_numpy(np.stack(encodings[:: 1 + len(encodings) // _MOST_ANALYSED])).float()
    centre = sample.mean(0)
    sample -= centre
    variances, directions = torch.linalg.eigh(sample.T @ sample / len(sample))
    dim = max(1, min(most, len(encodings) // _TEXTS_PER_DIM, int((variances > _LEAST_VARIANCE).sum())))
    return centre, (directions / variances.clamp(min=_LEAST_VARIANCE).sqrt()).flip(1)[:, :dim].contiguous()
