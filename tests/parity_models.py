"""Our models holding the parameters of a parity file, which uses the names of the papers' equations."""

import json
from pathlib import Path

import torch

from folq.backends.bidag import BiDAG
from folq.backends.cyle import CylE


def read_parity(name):
    return json.loads((Path(__file__).parent / "parity" / f"{name}.json").read_text())


def parity_model(name):
    data = read_parity(name)
    model = {"bidag": BiDAG, "cyle": CylE}[name](*data["config"].values())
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
        state["entities.weight"] = torch.cat([p["Ea"], p["Et"]], dim=1)
        state["relations.weight"] = torch.cat([p["Ra"], p["Rb"], p["Rt"]], dim=1)
        state["scale"] = p["mu"]
        for i in range(3):
            affine(f"projection.{2 * i}", f"P.{i + 1}")
        for i in range(2):
            affine(f"attention.{2 * i}", f"I.{i + 1}")
    return state
