"""Where an encoder's files are: in a folder, in the model hub's cache, or on the hub."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from folq.errors import ModelError
from folq.extras import optional

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FEATURE = "learning from text"
TOKENISER = "tokenizer.json"
_FILES = "config.json", TOKENISER, "model.safetensors"
"""None of them can hold code."""
_RECIPE = b"1"  # Change it with the way in which texts are encoded, so that no stale encoding is used.


@frozen
class EncoderFiles:
    name: str
    """Its name on the hub, or the absolute path of its folder."""
    folder: Path
    digest: str
    """Of its files. It is the same wherever they lie."""

    @classmethod
    def in_folder(cls, name: str, folder: Path) -> EncoderFiles:
        digest = hashlib.sha256(_RECIPE)
        for path in (folder / file for file in _FILES):
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                hint = f"An encoder's folder holds {', '.join(_FILES)}."
                raise ModelError(f"cannot read {path}: {error.strerror}", hint=hint) from None
        return cls(name, folder, digest.hexdigest()[:16])


def find_encoder(name: str) -> EncoderFiles | None:
    """In a folder or in the hub's cache. It never uses the network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return EncoderFiles.in_folder(str(folder.resolve()), folder.resolve())
    hub = optional("huggingface_hub", FEATURE)
    try:
        return _from_hub(name, local_files_only=True)
    except hub.errors.LocalEntryNotFoundError:
        return None
    except hub.errors.HFValidationError:
        hint = f"Give a folder, or a name such as {DEFAULT_ENCODER}."
        raise ModelError(f"the encoder {name!r} is neither a folder nor a name on the model hub", hint=hint) from None


def download_encoder(name: str, progress: bool) -> EncoderFiles:
    hub = optional("huggingface_hub", FEATURE)

    class Bar(hub.utils.tqdm):  # type: ignore[misc, name-defined]
        def __init__(self, **options: object) -> None:
            super().__init__(**options | {"disable": None if progress else True, "leave": False})  # None: in a log.

    try:
        with quiet("huggingface_hub"):
            return _from_hub(name, tqdm_class=Bar)
    except Exception as error:  # The hub's client lets those of several transports through.
        reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        hint = f"Check the name and the connection, or give a folder that holds {', '.join(_FILES)}."
        raise ModelError(f"cannot download the encoder {name}: {reason}", hint=hint) from None


def _from_hub(name: str, **options: object) -> EncoderFiles:
    """All the files come from the revision of the first."""
    download = optional("huggingface_hub", FEATURE).hf_hub_download
    folder = Path(download(name, _FILES[0], **options)).parent
    for file in _FILES[1:]:
        download(name, file, revision=folder.name, **options)
    return EncoderFiles.in_folder(name, folder)


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Its warnings are advice to its own users. What fails raises an error."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
