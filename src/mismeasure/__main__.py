from mismeasure.cli import run

run()
