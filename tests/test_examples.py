"""The examples and the code in the docs run, and show what they claim."""

import json
import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}
for notebook in sorted(ROOT.glob("notebooks/*.ipynb")):
    cells = json.loads(notebook.read_text())["cells"]
    CODE[notebook.name] = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_the_main_job():
    assert run("main_job.py")["accuracy"] > 0.95


@pytest.mark.lenient
def test_own_models():
    results = run("own_models.py")["results"]
    assert all(cv.mean[cv.best_index] > 0.94 for cv in results.values())
    flax = results["Flax network"]
    assert len(set(flax.mean.tolist())) > 1
    assert (flax.fit[-1].state["BatchNorm_0"]["var"] != 1).all()


@pytest.mark.lenient
def test_tuning_each_penalty_wins_where_most_features_are_noise():
    errors = run("tune_penalties.py")["results"]["40 features, of which 4 matter"]
    assert errors["one penalty each"][1] < errors["grid search"][1]


@pytest.mark.lenient
@pytest.mark.parametrize("name", ["own_step.py", "own_fast_model.py", "own_penalty.py"])
def test_a_recipe_needs_nothing_private(name):
    assert not re.search(r"[. ]_[a-z]", (ROOT / "examples" / name).read_text())
    assert f"examples/{name}" in (ROOT / "docs" / "architecture.md").read_text()
    cv = run(name)["cv"]
    best = cv.mean[cv.best_index]
    assert cv.converged.all() and (best > 0.88 if cv.metric == "accuracy" else best < 0.08)


@pytest.mark.parametrize("page", [name for name, blocks in CODE.items() if blocks])
@pytest.mark.lenient
def test_the_code_in_the_docs(page, capsys, data_path, monkeypatch, tmp_path):
    code = "\n".join(CODE[page])
    if "spam.csv" in code:
        shutil.copy(data_path("spam.csv"), tmp_path)
        monkeypatch.setenv("JAXML_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(compile(code, page, "exec"), {})
    matplotlib.pyplot.close("all")
    assert capsys.readouterr().out
