"""Check everything that folq does on a GPU, within 8 minutes. It exits with 1 unless every check passes.

    python benchmarks/devices.py [DEVICE] [--only WORD ...] [--minutes M]

The device is `cuda` by default. `simulated` is the tests' stand-in for it, and with `cpu` the script checks itself.
Each check of `device_checks.py` has a process of its own, so a crash, a hang or a broken CUDA context costs only that
check. They run side by side, and then the timings run alone.
"""

import faulthandler
import os
import subprocess
import sys
import tempfile
from argparse import SUPPRESS, ArgumentParser
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from time import monotonic, time

from device_checks import checks_for

RESERVE = 30  # Seconds, for starting and for ending what overruns.
SHARE_OF_ONE_CHECK = 0.4  # Of the whole time, so that one that hangs leaves time for the rest.
THREADS = 2 if os.cpu_count() > 2 else 1
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def run_here(name, device, until):
    """Whether every figure of the check is within its bound."""
    faulthandler.enable()
    faulthandler.dump_traceback_later(max(1, until - time()), exit=True)  # It shows where a check hangs.
    check, surroundings = checks_for(device)[name], nullcontext()
    if device == "simulated":
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from simulated_gpu import simulated_gpu

        device, surroundings = "cuda", simulated_gpu(modern=True)
    passed = True
    with surroundings:
        for label, figure, bound in check(device):
            print(f"{label}: {figure:.2g}, {'within' if figure <= bound else 'MISSES'} {bound:.2g}", flush=True)
            passed &= bool(figure <= bound)
    return passed


def run_apart(command, seconds):
    """The verdict, and what the process wrote."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        try:
            verdict = "passed" if process.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            process.kill()  # With no wait: one that is stuck in the driver may never end.
            verdict = "TIMED OUT"
        log.seek(0)
        return verdict, log.read()


def run_all(names, device, seconds):
    deadline = monotonic() + seconds - RESERVE

    def run(name):
        started = monotonic()
        allowed = min(SHARE_OF_ONE_CHECK * seconds, deadline - started)
        if allowed < 1:
            return "NOT RUN"
        launcher = TORCHRUN if name.startswith("processes") else []
        command = [sys.executable, *launcher, __file__, device, f"--here={name}", f"--until={time() + allowed}"]
        verdict, log = run_apart(command, allowed + RESERVE / 2)
        if verdict == "FAILED" and monotonic() - started >= allowed:
            verdict = "TIMED OUT"
        lines = [f"{name}: {verdict} in {monotonic() - started:.0f} s", *log.splitlines()[-60:]]
        print("\n    ".join(lines), flush=True)
        return verdict

    timings = [name for name in names if name.startswith("speed")]
    others = [name for name in names if name not in timings]
    with ThreadPoolExecutor(min(8, os.cpu_count() // THREADS)) as pool:
        verdicts = dict(zip(others, pool.map(run, others), strict=True))
    return verdicts | {name: run(name) for name in timings}


def main():
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("device", nargs="?", default="cuda")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="checks whose names have one of these")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--here", help=SUPPRESS)
    parser.add_argument("--until", type=float, help=SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return run_here(options.here, options.device, options.until)
    names = [name for name in checks_for(options.device) if any(word in name for word in options.only)]
    if not names:
        parser.error(f"no such check; there are: {', '.join(checks_for(options.device))}")
    verdicts = run_all(names, options.device, 60 * options.minutes)
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts.values()).items()))
    for name, verdict in verdicts.items():
        if verdict != "passed":
            print(f"    {name}: {verdict}")
    return set(verdicts.values()) == {"passed"}


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
