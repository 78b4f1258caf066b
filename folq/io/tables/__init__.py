"""Tables of facts, nodes, labels and descriptions. `reading` is the way in."""
