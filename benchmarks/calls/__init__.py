"""Single calls of the public functions, each beside its peers. See `benchmarks.interfaces`."""
