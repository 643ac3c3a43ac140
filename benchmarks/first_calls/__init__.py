"""First calls and small work. Run `python -m benchmarks.first_calls --help`.

A case is a module with `ours()` and `peer()`, each of which runs in a fresh process and returns a
`Cost` for each of its rows, by name.
"""
