"""Time and peak memory of minidl beside PyTorch, autograd and MyGrad, as a Markdown table.

    pip install ".[peers]"
    python benchmarks/speed.py [--threads N] [--scale X] [--memory] [--skip PEER] [WORKLOAD ...]

Every measurement is a fresh process, since a shared one hides page faults. The contenders take
turns, and each one's best step counts. It stops if they do not compute the same number.
torch.compile needs a C++ compiler, and most of the time: `--skip torch.compile` leaves it out.
"""

import argparse
import importlib
import json
import math
import os
import platform
import resource
import subprocess
import sys
import time
from importlib import metadata

import numpy as np
import numpy_peers
import threadpoolctl
from workloads import MLPS, ON_IMAGES, WORKLOADS

PEERS = ["torch.compile", "channels-last", "autograd", "MyGrad"]
CONTENDERS = ["PyTorch", "eager", "compiled", *PEERS]
ROUNDS, SECONDS = 3, 0.8


def takes_part(contender, workload):
    if contender in ("autograd", "MyGrad"):
        return workload in MLPS
    return contender != "channels-last" or workload in ON_IMAGES


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def make_step(contender, workload, scale):
    if contender in ("autograd", "MyGrad"):
        return getattr(numpy_peers, contender.lower())(workload, scale)
    T = importlib.import_module("minidl" if contender in ("eager", "compiled") else "torch")
    options = {"channels_last": True} if contender == "channels-last" else {}
    wrap = T.compile if contender in ("compiled", "torch.compile") else lambda fn: fn
    return WORKLOADS[workload](T, wrap, scale, **options)


def measure_here(contender, workload, scale):
    step = make_step(contender, workload, scale)
    step(), step()
    answer, best, deadline = step().item(), math.inf, time.perf_counter() + SECONDS
    for count in range(10**9):
        started = time.perf_counter()
        if count >= 3 and started > deadline:
            break
        step()
        best = min(best, time.perf_counter() - started)
    return {"seconds": best, "megabytes": peak_megabytes(), "answer": answer}


def measure_apart(contender, workload, args):
    libraries = ("OMP", "OPENBLAS", "MKL")
    settings = {f"{library}_NUM_THREADS": str(args.threads) for library in libraries}
    settings["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages for PyTorch, as NumPy asks for by itself
    command = [sys.executable, __file__, workload, f"--scale={args.scale}", f"--one={contender}"]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def method():
    """What the figures depend on. BLAS picks its kernel by the processor, and that matters."""
    blas = [
        f"{found['internal_api']} {found['version']} with its {found.get('architecture')} kernel"
        for found in threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    ]
    versions = f"Python {platform.python_version()}, PyTorch {metadata.version('torch')}"
    return f"{versions}, NumPy {np.__version__} on {', '.join(blas) or 'an unknown BLAS'}."


def columns(args):
    return [contender for contender in CONTENDERS if contender not in args.skip]


def row(workload, args):
    runs = {contender: [] for contender in columns(args) if takes_part(contender, workload)}
    for _ in range(1 if args.memory else ROUNDS):
        for contender, results in runs.items():
            results.append(measure_apart(contender, workload, args))
    answers = {contender: results[0]["answer"] for contender, results in runs.items()}
    if not all(math.isclose(a, answers["PyTorch"], rel_tol=1e-3) for a in answers.values()):
        sys.exit(f"The contenders disagree on {workload}: {answers}")
    if args.memory:
        cells = {name: f"{results[0]['megabytes']:,.0f} MB" for name, results in runs.items()}
    else:
        best = {name: min(r["seconds"] for r in results) for name, results in runs.items()}
        cells = {name: f"{seconds / best['PyTorch']:.2f}" for name, seconds in best.items()}
        cells["PyTorch"] = f"{best['PyTorch'] * 1e3:,.{3 if best['PyTorch'] < 1e-3 else 1}f} ms"
    return [workload, *(cells.get(contender, "") for contender in columns(args))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the batch size")
    parser.add_argument("--memory", action="store_true", help="each process's peak, not its time")
    parser.add_argument(
        "--skip", action="append", default=[], choices=PEERS, help="leave out a peer"
    )
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"no workload {unknown.pop()!r}: choose from {', '.join(WORKLOADS)}")
    if args.one:
        print(json.dumps(measure_here(args.one, args.workloads[0], args.scale)))
        return
    print(method(), end="\n\n")
    print("| Workload |", " | ".join(columns(args)), "|\n|---|" + "--:|" * len(columns(args)))
    for workload in args.workloads:
        print("|", " | ".join(row(workload, args)), "|", flush=True)


if __name__ == "__main__":
    main()
