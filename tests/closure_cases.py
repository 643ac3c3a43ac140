"""A small problem for users' functions, and a check that nothing compiles."""

import contextlib

import jax
import numpy as np

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
Y = X @ [1, -2] + rng.normal(size=60)
IDS = np.arange(60) % 3


@contextlib.contextmanager
def no_compiling(caplog):
    caplog.clear()
    with jax.log_compiles():
        yield
    assert "Compiling" not in caplog.text
