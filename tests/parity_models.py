"""Our models holding the parameters of a parity file, which uses the names of the papers' equations."""

import json
from pathlib import Path

import torch

from folq.backends.registry import backend_class

EMBEDDINGS = ["bidag", "cyle", "gqe", "query2box", "betae", "cone"]


def read_parity(name):
    return json.loads((Path(__file__).parent / "parity" / f"{name}.json").read_text())


def parity_model(name):
    data = read_parity(name)
    model = backend_class(name)(*data["config"].values())
    model.load_state_dict(our_names(name, {key: torch.tensor(value) for key, value in data["parameters"].items()}))
    return model.eval()


def our_names(name, p):
    state = {}

    def affine(ours, *theirs):
        for part in ("weight", "bias"):
            state[f"{ours}.{part}"] = torch.cat([p[f"{layer}.{part}"] for layer in theirs])

    def gate(ours, theirs):
        affine(f"{ours}.from_input", *(f"{theirs}.W{i}" for i in (1, 2, 3)))
        affine(f"{ours}.from_state", *(f"{theirs}.U{i}" for i in (1, 2, 3)))

    if name == "bidag":
        state.update({"entities.weight": p["E"], "relations.weight": p["R"]})
        affine("attention", "A")
        gate("gate", "G")
        for i in range(sum(key.endswith("Q.bias") for key in p)):
            gate(f"layers.{i}.gate", f"layer{i + 1}.G")
            for ours, theirs in {"query": "Q", "key": "K", "value": "V", "output": "O"}.items():
                affine(f"layers.{i}.{ours}", f"layer{i + 1}.{theirs}")
    else:
        for ours, theirs in {"entities": ("E", "Ea", "Et"), "relations": ("R", "Ro", "Ra", "Rb", "Rt")}.items():
            state[f"{ours}.weight"] = torch.cat([p[table] for table in theirs if table in p], dim=1)
        layers = {"W1": "shrink.each", "W2": "shrink.together"}
        for theirs, ours in {"P": "projection", "I": "attention", "Att": "attention"}.items():
            layers |= {f"{theirs}.{i + 1}": f"{ours}.{2 * i}" for i in range(3)}
        for theirs, ours in layers.items():
            if f"{theirs}.bias" in p:
                affine(ours, theirs)
        if "mu" in p:
            state["scale"] = p["mu"]
    return state
