"""Tables of facts and of nodes: their cells, headers and layouts."""
