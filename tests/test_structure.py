"""The shape of the source: layers, no circles, role files in order, and sizes."""

import ast
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import mismeasure

PACKAGE = Path(mismeasure.__file__).parent
LAYERS = [
    "data",
    "inference",
    "models",
    "display",
    "saving",
    "results",
    "methods",
    "loading",
    "cli",
]
ROLES = ["state", "fitting", "findings", "summary", "plots", "result", "api"]
MOST_MODULES, MOST_MODULE_LINES, MOST_FUNCTION_LINES = 16, 450, 80
SOURCES = {
    path.relative_to(PACKAGE).with_suffix("").parts: path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
}
TREES = {module: ast.parse(text) for module, text in SOURCES.items()}


def imported_names(module):
    """Wherever the import stands: in a function, or only for annotations."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def module_of(name):
    places = (
        tuple(name[1:]),
        (*name[1:], "__init__"),
        tuple(name[1:-1]),
        (*name[1:-1], "__init__"),
    )
    return next(place for place in places if place in TREES)


IMPORTS = [
    (module, module_of(name))
    for module in TREES
    for name in imported_names(module)
    if name[0] == "mismeasure" and name[1:] != ["__version__"] and module[0] in LAYERS
]


def test_imports_point_up_the_list_of_layers():
    wrong = [
        (module, other)
        for module, other in IMPORTS
        if module[0] != "cli" and other[0] not in LAYERS[: LAYERS.index(module[0]) + 1]
    ]
    assert wrong == []


def test_no_method_imports_its_neighbour():
    between = [(a, b) for a, b in IMPORTS if a[0] == b[0] == "methods" and a[1] != b[1]]
    assert between == []


def test_there_is_no_circle_among_the_files_and_folders_of_any_folder():
    needs = defaultdict(set)
    for module, other in IMPORTS:
        depth = next(at for at, (a, b) in enumerate(zip(module, other, strict=False), 1) if a != b)
        needs[module[:depth]].add(other[:depth])
    assert len(list(TopologicalSorter(needs).static_order())) > len(LAYERS)


def test_a_role_file_imports_only_earlier_roles():
    wrong = [
        (module, other)
        for module, other in IMPORTS
        if module[0] == "methods"
        and module[:-1] == other[:-1]
        and {module[-1], other[-1]} <= set(ROLES)
        and ROLES.index(other[-1]) > ROLES.index(module[-1])
    ]
    assert wrong == []


def test_models_import_no_pandas():
    models = [module for module in TREES if module[0] == "models"]
    assert [m for m in models if any(name[0] == "pandas" for name in imported_names(m))] == []


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_folders_modules_and_functions_are_small():
    folders = Counter(module[:-1] for module in TREES)
    assert [folder for folder, count in folders.items() if count > MOST_MODULES] == []
    assert [m for m, text in SOURCES.items() if text.count("\n") > MOST_MODULE_LINES] == []
    long = [
        (module, node.name)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and node.end_lineno - node.lineno >= MOST_FUNCTION_LINES
    ]
    assert long == []
