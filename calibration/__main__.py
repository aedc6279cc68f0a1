import argparse
from importlib import import_module
from pathlib import Path

from joblib import parallel_config

from calibration.harness import report

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m calibration")
    parser.add_argument("families", nargs="*")
    parser.add_argument("--runs", type=int, help="fewer runs, for a quick look")
    parser.add_argument("--design", default="", help="only designs whose name holds this text")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    modules = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    for name in options.families or [name for name in modules if name != "harness"]:
        module = import_module(f"calibration.{name}")
        print(f"\n## {module.TITLE}\n")
        with parallel_config(n_jobs=options.jobs):
            report([s for s in module.STUDIES if options.design in s.design], options.runs)
