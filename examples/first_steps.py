"""Ask a graph what it knows, then what it is missing."""

import folq

kg = folq.load("world")
print(kg.describe("Chile"), end="\n\n")

query = folq.query("exists V: borders(Chile, V) and speaks(V, ?Language)")
print(query.answer(kg), end="\n\n")

model = folq.train(kg, steps=200)
predictions = query.answer(kg, model, new_only=True, top=5)
print(predictions, end="\n\n")
print(predictions[0].why())
