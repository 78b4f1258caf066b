"""Backends by name. Each is imported on first use, so that exact queries never import torch."""

from pkgutil import resolve_name
from typing import Any
lazy from importlib.metadata import entry_points

from folq.errors import ModelError, check_choice

ENTRY_POINT_GROUP = "folq.backends"
_BUILT_IN = {
    "exact": "folq.backends.protocol:Exact",
    "fuzzy": "folq.backends.fuzzy.backend:Fuzzy",
    "bidag": "folq.backends.embedding.bidag:BiDAG",
    "cyle": "folq.backends.embedding.cyle:CylE",
    "gqe": "folq.backends.embedding.gqe:GQE",
    "query2box": "folq.backends.embedding.query2box:Query2Box",
    "betae": "folq.backends.embedding.betae:BetaE",
    "cone": "folq.backends.embedding.cone:ConE",
}
_IN_THIS_PROCESS: dict[str, type] = {}


def register_backend(name: str, backend: type) -> None:
    """For this process only, as in a notebook. A package registers its backends through an entry point."""
    if name in _BUILT_IN:
        raise ModelError(f"{name!r} is a built-in backend", hint="Choose another name.")
    _IN_THIS_PROCESS[name] = backend


def registered() -> dict[str, str | type]:
    """Each backend's class or `module:class`. A plug-in cannot replace a built-in one."""
    plug_ins = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return {**_BUILT_IN, **plug_ins, **_IN_THIS_PROCESS, **_BUILT_IN}


def backend_class(name: str) -> Any:
    targets = _BUILT_IN if name in _BUILT_IN else registered()
    check_choice("backend", name, targets, ModelError)
    try:
        return resolve_name(target) if isinstance(target := targets[name], str) else target
    except (ImportError, AttributeError) as error:
        raise ModelError(f"cannot import the backend {name!r}: {error}", hint="Reinstall its package.") from error
