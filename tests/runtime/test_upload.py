import jax
import numpy as np
import pytest

from jaxml._runtime import upload

LEAVES = np.ones((2, 3)).T, np.int64(3), np.True_, 1.5, np.ones(2, jax.numpy.bfloat16), np.ones(0)


def test_this_jax_has_the_direct_call():
    assert upload._direct(jax.devices("cpu")[0])


@pytest.mark.parametrize("wide", [False, True])
def test_it_is_device_put(wide):
    with jax.enable_x64(wide), jax.default_device(jax.devices()[-1]):
        for found, expected in zip(upload.upload(LEAVES), jax.device_put(LEAVES), strict=True):
            assert jax.typeof(found) == jax.typeof(expected)
            assert (found.sharding, found.committed) == (expected.sharding, expected.committed)
            np.testing.assert_array_equal(found, expected)
