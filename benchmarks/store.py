"""Results on disk: a folder for each JAX version, and in it a file for each job or table."""

import json
import re
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "results"
Results = dict[str, Any]  # of one JAX version, by name


def save(folder: Path, jax: str, name: str, result: Any) -> None:
    path = folder / f"jax-{jax}" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result, indent=1))


def load(folder: Path) -> dict[str, Results]:
    """By JAX version, the newest first."""
    versions = sorted(
        folder.glob("jax-*"), key=lambda path: [*map(int, re.findall(r"\d+", path.name))]
    )
    return {
        version.name.removeprefix("jax-"): {
            path.stem: json.loads(path.read_text()) for path in version.glob("*.json")
        }
        for version in reversed(versions)
    }
