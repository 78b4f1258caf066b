"""A tiny folder in the BetaE layout."""

import pickle
from collections import defaultdict

P = ("e", ("r",))
FACTS = {"train": [(0, 0, 1), (1, 0, 2), (2, 2, 3), (3, 0, 0)], "valid": [(0, 0, 2)], "test": [(0, 0, 3)]}


def write_betae(folder, relations=("+r", "-r", "+s", "-s"), protocol=4):
    folder.mkdir(parents=True, exist_ok=True)
    union = ((0, (0,)), (1, (0,)), (-1,))
    pickles = {
        "id2ent": dict(enumerate("wxyz")),
        "ent2id": {name: i for i, name in enumerate("wxyz")},
        "id2rel": dict(enumerate(relations)),
        "rel2id": {name: i for i, name in enumerate(relations)},
        "train-queries": defaultdict(set, {P: {(1, (0,))}, ("e", ("r", "r")): {(0, (0, 0))}}),
        "train-answers": defaultdict(set, {(1, (0,)): {2}, (0, (0, 0)): {2}}),
        "valid-queries": defaultdict(set, {P: {(0, (0,)), (2, (1,))}}),
        "valid-easy-answers": defaultdict(set, {(0, (0,)): {1}, (2, (1,)): {1}}),
        "valid-hard-answers": defaultdict(set, {(0, (0,)): {2}, (2, (1,)): {0}}),
        "test-queries": defaultdict(set, {P: {(3, (1,))}, (P, P, ("u",)): {union}}),
        "test-easy-answers": defaultdict(set, {union: {1, 2}}),
        "test-hard-answers": defaultdict(set, {(3, (1,)): {0}, union: {3}}),
    }
    for name, content in pickles.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(content, protocol))
    for split, facts in FACTS.items():
        (folder / f"{split}.txt").write_text("".join(f"{h}\t{r}\t{t}\n{t}\t{r + 1}\t{h}\n" for h, r, t in facts))
    return folder
