"""Set up .venv in this checkout, then run the demo or the tests.

python3 scripts/bootstrap.py demo
python3 scripts/bootstrap.py test [pytest arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
LEAST_PYTHON = (3, 15)
PYTEST = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
TASKS = {"demo": (".", ["folq", "demo"]), "test": (".[dev]", PYTEST)}


def is_ready() -> bool:
    """Whether the environment has pip, and a Python that folq runs on."""
    check = f"import sys, pip; sys.exit(sys.version_info < {LEAST_PYTHON})"
    return PYTHON.exists() and subprocess.call([PYTHON, "-c", check], stderr=subprocess.DEVNULL) == 0


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < LEAST_PYTHON:
        sys.exit(f"folq needs Python 3.15 or later, and this is {sys.version.split()[0]}.")
    package, command = TASKS[sys.argv[1]]
    if not is_ready():
        venv.create(ENVIRONMENT, clear=True, with_pip=True)
    print(f"Installing into {ENVIRONMENT}. The first time, torch makes this several GB.", file=sys.stderr)
    status = subprocess.call([PYTHON, "-m", "pip", "install", "--editable", package], cwd=ROOT)
    return status or subprocess.call([PYTHON, "-m", *command, *sys.argv[2:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
