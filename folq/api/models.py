"""Loading a model, and checking one that a caller gives."""

import os
from numbers import Integral

from folq.backends.model import Model
from folq.errors import FolqError, ModelError
lazy from folq.backends.storage import read_model

type ModelLike = Model | str | os.PathLike[str]


def load_model(folder: str | os.PathLike[str], device: str | None = None) -> Model:
    """Open a folder that `Model.save` wrote, on `device` or, by default, on CUDA where there is one."""
    return Model(*read_model(folder, device))


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, Model):
        raise ModelError(
            f"{type(model).__name__} is not a model", hint="Pass what folq.train or folq.load_model returns."
        )
    return model


def check_beam(beam: object, model: Model | None) -> None:
    if beam is not None and not (isinstance(beam, Integral) and int(beam) > 0):
        raise FolqError(f"beam must be a whole number, 1 or more, not {beam!r}")
    if beam is not None and not (model and model.backend.has_beam):
        raise FolqError("only the fuzzy model has a beam", hint="Leave it out. To limit the rows, use top.")
