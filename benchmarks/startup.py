"""A whole exact `folq ask`, against importing torch.

python benchmarks/startup.py
"""

import subprocess
import sys
from functools import partial

from timing import finish, meets, side_by_side

QUERY = "exists V: borders(Brazil, V) and speaks(V, ?Language)"


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    times = side_by_side(5, torch=python("-c", "import torch"), ask=python("-m", "folq", "ask", "world", QUERY))
    finish([meets("import torch, and folq ask", times["torch"], times["ask"], bar=2)])
