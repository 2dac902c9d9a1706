"""Prints the dependencies, pinned to the lowest versions that pyproject.toml allows."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())["project"]
    print(*(each.replace(">=", "==") for each in project["dependencies"] if not each.startswith("torch>=")))
