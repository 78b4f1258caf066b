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
TESTED_TORCH = "torch==2.13.0"
TASKS = {"demo": (".", ["folq", "demo"]), "test": (".[dev]", ["pytest"])}


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    package, command = TASKS[sys.argv[1]]
    if not PYTHON.with_name("pip.exe" if os.name == "nt" else "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing into {ENVIRONMENT} ...", file=sys.stderr)
    status = subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", TESTED_TORCH, "--editable", package], cwd=ROOT)
    return status or subprocess.call([PYTHON, "-m", *command, *sys.argv[2:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
