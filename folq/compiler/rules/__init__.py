"""The compiler of queries with rules, paths, types, comparisons or aggregates: text to plans over tables."""
