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


def test_every_public_name_loads_and_is_in_the_reference():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in dir(mm) if f"`{getattr(mm, name).__name__}`" not in page] == []
