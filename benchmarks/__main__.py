import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

if __name__ == "__main__":
    modules = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    for name in sys.argv[1:] or [name for name in modules if name != "harness"]:
        module = import_module(f"benchmarks.{name}")
        print(f"\n## {module.TITLE}\n")
        module.run(Bench())
