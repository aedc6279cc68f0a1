import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import mismeasure as mm

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True, **options
    )


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    packed = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file())
    expected = {
        f.relative_to(ROOT / "src").as_posix() for f in files if "__pycache__" not in f.parts
    }
    assert {name for name in packed if "dist-info" not in name} == expected


def test_help_loads_nothing_heavy():
    code = "import sys; from mismeasure.cli import main; main(['--help']); print(*sys.modules)"
    loaded = python("-c", code).stdout.split()
    assert "discriminant" in loaded
    assert not {"numpy", "pandas", "numba", "scipy", "matplotlib"} & set(loaded)


def test_closed_forms_load_no_compiler():
    code = """
import sys, numpy as np, mismeasure as mm
random = np.random.default_rng(0)
v, g = random.integers(2, size=500), random.integers(12, size=500)
t = 1 * (random.random(500) < 0.2 + 0.6 * v)
data = dict(v=v, g=g, t=t, x=t ^ (random.random(500) < 0.1), y=t + random.normal(size=500))
for how in [{}, {"cluster": "g"}, {"survey": mm.Survey(cluster="g")}]:
    print(mm.regress("y ~ x", data, error=mm.Misclassified("x", instrument="v"), **how))
    print(mm.prevalence(data, mm.Misclassified("x", truth="t"), **how))
    print(mm.accuracy(data, "x", "t", **how))
print(mm.count_rates([[40, 6], [3, 25]], [410, 290], (2, 20)), *sys.modules)
"""
    loaded = python("-c", code).stdout.split()
    assert "pandas" in loaded
    assert "numba" not in loaded


def test_every_public_name_loads_and_is_in_the_reference():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in dir(mm) if f"`{getattr(mm, name).__name__}`" not in page] == []


def test_a_star_imports_the_public_names_and_needs_no_extra():
    code = "import sys; sys.modules.update(sklearn=None, dask=None)\n"
    code += "from mismeasure import *; print(*dir())"
    names = {name for name in python("-c", code).stdout.split() if not name.startswith("__")}
    assert names == {*dir(mm), "sys"} - {"DiscriminantClassifier", "StepwiseSelector"}


def test_the_cache_follows_every_source_file_and_may_be_damaged_or_full(tmp_path):
    package = shutil.copytree(
        ROOT / "src" / "mismeasure",
        tmp_path / "mismeasure",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "kernel.py").write_text(
        "from mismeasure.constant import VALUE\nfrom mismeasure.inference.compiled import kernel\n"
        "@kernel\ndef value(): return VALUE\n"
    )

    def run(constant, before=""):
        (package / "constant.py").write_text(f"VALUE = {constant}")
        code = f"{before}from mismeasure.kernel import value; print(value())"
        done = python("-B", "-c", code, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
        return int(done.stdout), "Compiling" in done.stderr

    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]
    files = list(tmp_path.rglob("*.nb?"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(b"damaged")
    assert [run(2), run(2)] == [(2, True), (2, False)]
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert [run(3, full), run(3)] == [(3, True), (3, True)]
