"""Train some backends on the same budget, and compare them on held-out facts.

python compare_backends.py FB15k-237 5

That downloads the benchmark and gives each 5 minutes. With no arguments it takes the embedded graph and 200 steps.
"""

import sys

import pandas

import folq

kg = folq.load(sys.argv[1] if sys.argv[1:] else "world")
budget = {"minutes": float(sys.argv[2])} if sys.argv[2:] else {"steps": 200}

mrr = {}
for name in ("fuzzy", "bidag", "cyle", "gqe"):
    result = folq.evaluate(folq.train(kg, name, validate=False, **budget), kg, per_shape=100, detailed=False)
    mrr[name] = {shape: 100 * metrics.mrr for shape, metrics in result.items()}

print("MRR in %, by query shape")
print(pandas.DataFrame(mrr).T.round(1).to_string(na_rep="-"))
