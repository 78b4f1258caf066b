"""A pretrained transformer, frozen, that reads a text once and sums it up in four ways.

One mean over all the tokens would blur what an entity is called with what it is said to be. So the label and the
description are pooled apart, each from the last layer, for its sense, and from the input embeddings, for its words.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from folq.backends.text.cache import Encodings
from folq.backends.text.files import FEATURE, TOKENISER, EncoderFiles, quiet
from folq.backends.text.texts import Text
from folq.errors import ModelError
from folq.extras import optional

_MOST_TOKENS = 64
_FADING_TOKENS = 5  # A description's first words say what kind of thing it describes, so they weigh most.
_TEXTS_SORTED_AT_ONCE = 1 << 14
_TOKENS_AT_ONCE = 1 << 10  # Their hidden layers stay in a CPU's cache.


class Encoder:
    def __init__(self, files: EncoderFiles, device: torch.device) -> None:
        transformers, tokenizers = optional("transformers", FEATURE), optional("tokenizers", FEATURE)
        self._device = device
        try:
            self._tokeniser = tokenizers.Tokenizer.from_file(str(files.folder / TOKENISER))
            self._tokeniser.no_padding()
            self._tokeniser.enable_truncation(_MOST_TOKENS)
            self._network = _load_network(transformers, files).to(device)
            list(self.encode([Text("a label", "a description")]))
        except Exception as error:  # These libraries raise plain ones too.
            reason = str(error).strip().partition("\n")[0]
            hint = "It must be a text encoder of a kind that the transformers library has built in, such as BERT."
            raise ModelError(f"cannot use {files.name} as an encoder: {reason}", hint=hint) from None

    def encode(self, texts: Sequence[Text]) -> Iterator[dict[Text, Encodings]]:
        """A batch at a time. Its texts have the same number of tokens, so that no work is spent on padding."""
        for part in batched(texts, _TEXTS_SORTED_AT_ONCE):  # noqa: B911
            by_length = defaultdict(list)
            for text, tokens in zip(part, self._tokeniser.encode_batch(list(map(str, part))), strict=True):
                by_length[len(tokens)].append((text, tokens))
            for length, alike in by_length.items():
                size = _TOKENS_AT_ONCE // length if self._device.type == "cpu" else _TOKENS_AT_ONCE
                for batch in batched(alike, size):  # noqa: B911
                    own, tokens = zip(*batch, strict=True)
                    yield dict(zip(own, self._pooled(own, tokens), strict=True))

    @torch.no_grad()
    def _pooled(self, texts: Sequence[Text], tokens: Sequence[Any]) -> Encodings:
        ids = torch.tensor([own.ids for own in tokens], device=self._device)
        weights = _weights(texts, tokens).to(self._device)
        layers = self._network(input_ids=ids).last_hidden_state, self._network.get_input_embeddings()(ids)
        return torch.cat([normalize(weights @ layer, dim=2).flatten(1) for layer in layers], 1).half().cpu().numpy()


def _weights(texts: Sequence[Text], tokens: Sequence[Any]) -> Tensor:
    """[texts, 2, tokens]: each token's part in the label, and in the description."""
    ends = torch.tensor([[end for _, end in own.offsets] for own in tokens])  # It is 0 for a special token.
    label_ends = torch.tensor([[len(text.label)] for text in texts])
    description_starts = torch.tensor([[len(str(text)) - len(text.description)] for text in texts])
    in_label = (ends > 0) & (ends <= label_ends)
    in_description = ends > description_starts
    fading = (-in_description.cumsum(1) / _FADING_TOKENS).exp()
    return torch.stack([in_label.float(), torch.where(in_description, fading, 0)], 1)


def _load_network(transformers: Any, files: EncoderFiles) -> Any:
    # Weights that the file lacks are drawn at random, which must not disturb the caller's random state.
    with quiet("transformers"), _without_bars(transformers.utils.logging), torch.random.fork_rng(devices=[]):
        network, report = transformers.AutoModel.from_pretrained(
            files.folder,
            dtype=torch.float32,
            local_files_only=True,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"its weights lack {missing[0]}")
    return network.eval()


@contextmanager
def _without_bars(logging: Any) -> Iterator[None]:
    earlier = logging.set_tqdm_hook(lambda make, arguments, options: make(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(earlier)
