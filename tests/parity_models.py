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
    config, p = data["config"], {key: torch.tensor(value) for key, value in data["parameters"].items()}
    sizes = config["entities"], config["relation_ids"], config["d"], config["gamma"]
    state = {}

    def affine(ours, *theirs):
        for part in ("weight", "bias"):
            state[f"{ours}.{part}"] = torch.cat([p[f"{layer}.{part}"] for layer in theirs])

    def gate(ours, theirs):
        affine(f"{ours}.from_input", *(f"{theirs}.W{i}" for i in (1, 2, 3)))
        affine(f"{ours}.from_state", *(f"{theirs}.U{i}" for i in (1, 2, 3)))

    if name == "bidag":
        model = BiDAG(*sizes, config["layers"], config["heads"])
        state.update({"entities.weight": p["E"], "relations.weight": p["R"]})
        affine("attention", "A")
        gate("gate", "G")
        for i in range(config["layers"]):
            gate(f"layers.{i}.gate", f"layer{i + 1}.G")
            for ours, theirs in {"query": "Q", "key": "K", "value": "V", "output": "O"}.items():
                affine(f"layers.{i}.{ours}", f"layer{i + 1}.{theirs}")
    else:
        model = CylE(*sizes, config["hidden"])
        state["entities.weight"] = torch.cat([p["Ea"], p["Et"]], dim=1)
        state["relations.weight"] = torch.cat([p["Ra"], p["Rb"], p["Rt"]], dim=1)
        state["scale"] = p["mu"]
        for i in range(3):
            affine(f"projection.{2 * i}", f"P.{i + 1}")
        for i in range(2):
            affine(f"attention.{2 * i}", f"I.{i + 1}")
    model.load_state_dict(state)
    return model.eval()
