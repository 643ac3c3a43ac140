"""What the import linter cannot see."""

import re
from pathlib import Path

import jaxml

ROOT = Path(jaxml.__file__).parent


def users(pattern):
    """The packages whose code matches."""
    files = (path for path in ROOT.rglob("*.py") if re.search(pattern, path.read_text()))
    return {path.relative_to(ROOT).parts[0] for path in files}


def test_only_the_runtime_knows_how_and_where_code_runs():
    assert users(r"is_eager|on_cpu|Tracer|default_backend|blocks\.backend") == {"_runtime"}
    assert users("is_traced") == {"_runtime", "_inputs"}


def test_every_public_name_has_an_example():
    modules = [jaxml, jaxml.sklearn, *(getattr(jaxml, name) for name in jaxml.__all__)]
    modules = [
        module for module in modules if hasattr(module, "__all__") and module is not jaxml.stored
    ]
    values = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    callables = {
        name: v for name, v in values.items() if callable(v) and not hasattr(v, "__origin__")
    }
    assert not [name for name, value in callables.items() if ">>>" not in (value.__doc__ or "")]
