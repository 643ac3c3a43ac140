"""A small table with named columns."""

import jax
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(30, 2))
y, TABLE, KEY = Y[:, 0], pd.DataFrame(X, columns=list("abc")), jax.random.key(0)
