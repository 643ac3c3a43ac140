"""R's glmnet, timed inside R."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.contestants import _linear
from benchmarks.contestants._common import Call, Inputs

_ASK = ["Rscript", "-e", 'cat(format(packageVersion("glmnet")))']
_found = shutil.which("Rscript") and subprocess.run(_ASK, capture_output=True, text=True).stdout
if not _found:
    raise ModuleNotFoundError("glmnet")
VERSION = f"glmnet {_found}"


def prepare(inputs: Inputs, option: str) -> Call:
    arrays, Z = {name: inputs[name] for name in ("y", "ids", "strengths", "tighten")}, inputs["Z"]
    if isinstance(Z, np.ndarray):
        arrays["Z"] = Z.T
    else:
        columns = Z.tocsc()
        arrays |= {"Z": columns.data, "rows": columns.indices, "starts": columns.indptr}
    count, folds = len(inputs["strengths"]), inputs["ids"].max() + 1

    def call() -> SimpleNamespace:
        with tempfile.TemporaryDirectory() as folder:
            for name, array in arrays.items():
                np.asarray(array, float).tofile(Path(folder, name))
            script = Path(__file__).with_suffix(".R")
            subprocess.run(["Rscript", script, folder, str(inputs["model"])], check=True)
            (seconds,), scores, path = np.split(
                np.fromfile(Path(folder, "out")), [1, 1 + folds * count]
            )
        path = path.reshape(count, 1, -1)
        study = _linear.Study(
            scores.reshape(folds, count), _linear.Fits(path[..., 1:], path[..., 0])
        )
        return SimpleNamespace(seconds=seconds, peak=np.nan, study=study)

    return call


def answer(inputs: Inputs, result: SimpleNamespace) -> Inputs:
    return _linear.answer(inputs, result.study)
