"""Print the device and its measured matmul rate, at the precision that jaxml uses, as JSON."""

import json
import os
import platform
import timeit

import jax

from jaxml._runtime.linalg import matmul


def main() -> None:
    size = 2048 if jax.default_backend() == "cpu" else 8192
    A, product = jax.random.normal(jax.random.key(0), (size, size)), jax.jit(matmul)
    seconds = min(timeit.repeat(lambda: product(A, A).block_until_ready(), number=1, repeat=8))
    facts = {"device": jax.devices()[0].device_kind, "cores": os.cpu_count()}
    facts |= {"python": platform.python_version(), "jax": jax.__version__}
    print(json.dumps(facts | {"matmul GFLOP/s": round(2 * size**3 / seconds / 1e9)}))


if __name__ == "__main__":
    main()
