import ast
from pathlib import Path

import pytest

import mismeasure

PACKAGE = Path(mismeasure.__file__).parent
LAYERS = ["data", "inference", "display", "methods", "cli"]
MODULES = [
    path.relative_to(PACKAGE) for layer in LAYERS for path in (PACKAGE / layer).rglob("*.py")
]


def imported(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def breaks_the_layers(module, name):
    layer = module.parts[0]
    if name[0] != "mismeasure" or layer == "cli" or name[1:] == ["__version__"]:
        return False
    if name[1:2] == ["methods"] == [layer]:
        return name[2] != module.with_suffix("").parts[1]
    return len(name) == 1 or name[1] not in LAYERS[: LAYERS.index(layer) + 1]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_never_at_a_neighbouring_method(layer):
    modules = [module for module in MODULES if module.parts[0] == layer]
    wrong = [(str(m), ".".join(n)) for m in modules for n in imported(m) if breaks_the_layers(m, n)]
    assert wrong == []
