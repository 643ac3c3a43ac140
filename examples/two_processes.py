"""Cross-validation across processes, each of which loads only its own rows.

With no arguments, this starts two on this machine. On a cluster, run it on each host as
`two_processes.py HOST:PORT COUNT NUMBER`, with the address of process 0.
"""

import os
import socket
import subprocess
import sys

import jax
import numpy as np

import jaxml

STRENGTHS = [1, 0.1, 0.01, 0.001]


def load(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stands for reading one process's file: X, y and fold ids."""
    rng, n = np.random.default_rng(number), 1000 + 7 * number
    X = rng.normal(size=(n, 20))
    return X, X[:, 0] - X[:, 1] + rng.logistic(size=n) > 0, np.arange(n) % 5


def work(address: str, count: int, number: int) -> None:
    jax.distributed.initialize(address, count, number, coordinator_bind_address=address)
    mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    X, y, ids = load(number)
    X, y, weights, ids = jaxml.sharding.place(mesh, X, y, folds=ids)
    model, grid = jaxml.linear.Logistic(), {"strength": STRENGTHS}
    cv = jaxml.cross_validate(model, X, y, sample_weight=weights, folds=ids, grid=grid)
    if number == 0:
        print(cv)
        print("Means:", *np.asarray(cv.mean))


def launch() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    commands = ([sys.executable, __file__, address, "2", str(number)] for number in range(2))
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    sys.exit(any([process.wait() for process in processes]))


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])) if sys.argv[1:] else launch()
