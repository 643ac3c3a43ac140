"""A trace is reused only if nothing that the function can reach has changed."""

import functools
import os
import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxml._runtime.closures import Closure, call_afresh

ONE, STATE = np.float32(1), {"nested": [0.0]}
SMALL, LARGE = np.zeros(2, np.float32), np.zeros(100_000, np.float32)
MODULE = types.ModuleType("settings")


class Settings:
    value = 0.0


class Pair(NamedTuple):
    first: int

    @property
    def value(self):
        return Settings.value


PAIR = Pair(0)


def helper(x, default=0.0):
    return x * default


def attribute(x):
    return x * attribute.value


def imports(x):
    import os

    return x * float(os.environ["JAXML_TEST_VALUE"])


def from_file(x):
    return x * np.load(STATE["path"])


def from_file_by_jax(x):
    return x * jnp.load(STATE["path"])


READERS = {
    "container": lambda x: x * STATE["nested"][0],
    "inner function": lambda x: (lambda: x * STATE["nested"][0])(),
    "small array": lambda x: x * SMALL[0],
    "large array": lambda x: (x * LARGE)[-1],
    "class": lambda x: x * Settings.value,
    "property": lambda x: x * PAIR.value,
    "module": lambda x: x * MODULE.value,
    "environment": lambda x: x * float(os.environ["JAXML_TEST_VALUE"]),
    "default": lambda x: helper(x),
    "partial": functools.partial(helper),
    "transformed": jax.grad(helper),
    "globals": lambda x: x * globals()["STATE"]["nested"][0],
    "attribute": attribute,
    "import": imports,
    "file": from_file,
    "file by JAX": from_file_by_jax,
}


@pytest.mark.parametrize("function", READERS.values(), ids=READERS)
def test_every_way_to_read_a_changed_value(function, tmp_path, monkeypatch):
    STATE["path"] = str(tmp_path / "value.npy")
    for value in (2.0, 3.0, 2.0):
        STATE["nested"][0] = SMALL[0] = LARGE[-1] = value
        Settings.value = MODULE.value = attribute.value = value
        helper.__defaults__ = (value,)
        monkeypatch.setenv("JAXML_TEST_VALUE", str(value))
        np.save(STATE["path"], np.float32(value))
        assert call_afresh(function, ONE) == value


def test_random_numbers_and_side_effects_happen_on_every_call():
    def draw(x):
        return x * np.random.uniform()

    assert call_afresh(draw, ONE) != call_afresh(draw, ONE)
    queue = []

    def take(x):
        return x * queue.pop()

    for _ in range(2):
        queue.append(5.0)
        assert call_afresh(take, ONE) == 5 and not queue


def test_a_plain_function_is_traced_once_for_each_precision():
    def loss(x):
        return optax.huber_loss(jnp.sin(x) * np.pi, helper(x)) + jnp.asarray(0.1) * len(SMALL)

    first = Closure.of(loss, ONE)
    assert Closure.of(loss, ONE) is first or jax.config.jax_check_tracer_leaks
    with jax.enable_x64():
        assert Closure.of(loss, ONE) is not first
    assert_allclose(first(ONE), loss(ONE), rtol=1e-6)
