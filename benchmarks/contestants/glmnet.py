"""R's glmnet, timed inside R."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

_ASK = ["Rscript", "-e", 'cat(format(packageVersion("glmnet")))']
_found = shutil.which("Rscript") and subprocess.run(_ASK, capture_output=True, text=True).stdout
if not _found:
    raise ModuleNotFoundError("glmnet")
VERSION = f"glmnet {_found}"
INPUTS = "Z", "y", "ids", "strengths", "model"


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    def call() -> SimpleNamespace:
        with tempfile.TemporaryDirectory() as folder:
            for name in INPUTS[:-1]:
                inputs[name].T.astype(float).tofile(Path(folder, name))
            script = Path(__file__).with_suffix(".R")
            subprocess.run(["Rscript", script, folder, str(inputs["model"])], check=True)
            seconds, best, intercept, *coef = np.fromfile(Path(folder, "out"))
        fit = {"best": best, "coef": np.array(coef), "intercept": intercept}
        return SimpleNamespace(seconds=seconds, peak=np.nan, fit=fit)

    return call


def answer(inputs: dict[str, Any], result: SimpleNamespace) -> dict[str, Any]:
    return result.fit
