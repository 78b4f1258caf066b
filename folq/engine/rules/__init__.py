"""Running queries with rules, paths, types, comparisons or aggregates, over tables."""
