"""The model that users hold: loading it, and checking one that a caller gives."""

import math
import os
from numbers import Integral, Real

from folq.api.rules import PathRules, rules_of
from folq.backends import model as core
from folq.errors import FolqError, ModelError
lazy from folq.backends.storage import read_model

type ModelLike = core.Model | str | os.PathLike[str]


class Model(core.Model):
    """Made by `folq.train` or `folq.load_model`. It meets a graph by name, never by id."""

    def rules(self, relation: str | None = None) -> PathRules:
        """The path rules that it mined, for one relation or for all, the most precise first."""
        return rules_of(self, relation)


def load_model(folder: str | os.PathLike[str], device: str | None = None) -> Model:
    """Open a folder that `Model.save` wrote, on `device` or, by default, on CUDA where there is one."""
    return Model(*read_model(folder, device))


def as_model(model: ModelLike) -> core.Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, core.Model):
        raise ModelError(
            f"{type(model).__name__} is not a model", hint="Pass what folq.train or folq.load_model returns."
        )
    return model


def check_caution(caution: object, model: core.Model | None) -> None:
    if not (isinstance(caution, Real) and 0 < float(caution) < math.inf):
        raise FolqError(f"caution must be a number above 0, not {caution!r}", hint="The default is 1.")
    if caution != 1 and model is not None and not model.backend.gives_probabilities:
        raise FolqError(f"{model.name} gives no probabilities for caution to act on", hint="Leave it out.")


def check_beam(beam: object, model: core.Model | None) -> None:
    if beam is not None and not (isinstance(beam, Integral) and int(beam) > 0):
        raise FolqError(f"beam must be a whole number, 1 or more, not {beam!r}")
    if beam is not None and not (model and model.backend.has_beam):
        raise FolqError("only the fuzzy model has a beam", hint="Leave it out. To limit the rows, use top.")
