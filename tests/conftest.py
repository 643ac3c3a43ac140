import os
from pathlib import Path

import jax
import pandas as pd
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 4)
# The suite's time is nearly all compiling. JAXML_OPTIMISED=1 runs it on the code that users get.
jax.config.update("jax_disable_most_optimizations", not os.environ.get("JAXML_OPTIMISED"))
settings.register_profile("jaxml", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("jaxml")
pytest.register_assert_rewrite("closure_cases", "linear_cases")


@pytest.fixture(scope="session")
def data_path():
    """From the name of a reference data set to its path."""

    def find(name):
        path = Path(os.environ.get("JAXML_DATA", "../shared/data")) / name
        if not path.exists():
            reason = f"{name} is missing: set JAXML_DATA to the folder of reference data"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return path

    return find


@pytest.fixture(scope="module")
def sms(data_path):
    return pd.read_csv(data_path("SMSSpamCollection"), sep="\t", names=["label", "text"], quoting=3)


@pytest.fixture(autouse=True)
def _strict_promotion(request):
    """Tests are `lenient` if they run what promotes implicitly: optax's Adam, or a user's code."""
    lenient = request.node.get_closest_marker("lenient")
    with (
        jax.numpy_dtype_promotion("standard" if lenient else "strict"),
        jax.numpy_rank_promotion("allow" if lenient else "raise"),
    ):
        yield


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True, scope="module")
def _forget_compiled_programs():
    """A process can map only so many of them."""
    yield
    jax.clear_caches()
