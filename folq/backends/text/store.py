"""What a model keeps of its entities' texts, and how it reads those of new entities."""

import hashlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from folq.backends.devices.hardware import CPU
from folq.backends.text.cache import EncodingCache, Encodings
from folq.backends.text.encoder import Encoder
from folq.backends.text.files import find_encoder
from folq.backends.text.texts import Text, texts_of
from folq.backends.text.words import WORDS, word_keys
from folq.errors import FolqError, ModelError
from folq.graph.graph import Graph
from folq.graph.sets import Ids, find

_TEXTS_AT_ONCE = 1 << 13


class EntityTexts(NamedTuple):
    """A row for each entity, on the CPU. It is 0 where there is no text."""

    vectors: Tensor
    words: Tensor


class TextStore(nn.Module):
    """It has a row for each of the model's entities, then for each `other` that had text but no fact to train on."""

    vectors: Tensor
    """The principal components of the encodings, largest first and whitened."""
    words: Tensor
    other_names: Tensor
    """Their digests, in order."""
    centre: Tensor
    components: Tensor

    def __init__(self, entities: int, encoder: str, digest: str, others: int, width: int, dim: int) -> None:
        super().__init__()
        self.encoder = str(encoder)
        self.digest = bytes.fromhex(digest).hex()  # It names a file, so it must not be a path.
        self.sizes = {"encoder": encoder, "digest": digest, "others": others, "width": width, "dim": dim}
        self.register_buffer("vectors", torch.zeros(entities + others, dim, dtype=torch.float16))
        self.register_buffer("words", torch.zeros(entities + others, WORDS, dtype=torch.int32))
        self.register_buffer("other_names", torch.zeros(others, dtype=torch.int64))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("components", torch.zeros(width, dim))

    def write(self, into: EntityTexts, texts: Mapping[int, Text], encodings: Mapping[Text, Encodings]) -> None:
        """Fill in the rows that `texts` names."""
        centre, components = self.centre.cpu(), self.components.cpu()
        for rows in map(list, batched(texts, _TEXTS_AT_ONCE)):  # noqa: B911
            own = [texts[row] for row in rows]
            encoded = torch.from_numpy(np.stack([encodings[text] for text in own]))
            into.vectors[rows] = ((encoded - centre) @ components).half()
            into.words[rows] = torch.from_numpy(word_keys(own))

    def of_known(self) -> EntityTexts:
        known = len(self.vectors) - len(self.other_names)
        return EntityTexts(self.vectors[:known].cpu(), self.words[:known].cpu())

    def with_unseen(self, graph: Graph, unseen: Ids) -> EntityTexts:
        """For the model's entities, and then for these of the graph's."""
        known, names = self.of_known(), graph.entity_names.spell(unseen)
        places, is_stored = find(self.other_names.cpu().numpy(), name_digests(names))
        stored = torch.from_numpy(len(known.vectors) + places[is_stored])
        added = EntityTexts(*(table.new_zeros(len(names), table.shape[1]) for table in known))
        for table, own in zip(added, (self.vectors, self.words), strict=True):
            table[torch.from_numpy(is_stored)] = own[stored].cpu()

        rows = {names[row]: row for row in np.flatnonzero(~is_stored).tolist()}
        texts = texts_of(graph, rows)
        encodings = self._encode(list(dict.fromkeys(texts.values())))
        self.write(added, {rows[name]: text for name, text in texts.items() if text in encodings}, encodings)
        return EntityTexts(*map(torch.cat, zip(known, added, strict=True)))

    def _encode(self, texts: Sequence[Text]) -> dict[Text, Encodings]:
        """As many as it can without a download. The entities that it was trained with must not depend on that."""
        cache = EncodingCache(self.digest)
        encodings = {}
        try:
            encodings = cache.get(texts) if texts else {}
            if lacking := [text for text in texts if text not in encodings]:
                new = {text: own for batch in self._encoder().encode(lacking) for text, own in batch.items()}
                encodings |= new
                cache.put(new)
        except FolqError as error:
            if unread := len(texts) - len(encodings):
                warnings.warn(f"the text of {unread:,} new entities is not used: {error}", stacklevel=2)
        return encodings

    def _encoder(self) -> Encoder:
        files = find_encoder(self.encoder)
        if files is None:
            hint = "Asking downloads nothing. Put it back or, if it is on the model hub, fetch it with `hf download`."
            raise ModelError(f"the encoder {self.encoder} is not on this machine", hint=hint)
        if files.digest != self.digest:
            raise ModelError(f"the encoder {self.encoder} has changed since training", hint="Train the model again.")
        return Encoder(files, CPU)


def name_digests(names: Iterable[str]) -> Ids:
    digests = (hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)
