"""How long `md.explain` takes on one recorded training step of the two-block transformer.

    python benchmarks/explain.py

It prints the CPU time of this process for the first call, and the least over the rounds.
"""

import time

from workloads import transformer

import minidl as md

ROUNDS = 5


def main():
    step = transformer(md, lambda fn: fn, 1)
    with md.record() as run:
        step()
    taken = []
    for _ in range(ROUNDS):
        start = time.process_time()
        report = md.explain(run)
        taken.append(time.process_time() - start)
    print(report)
    print(f"first {taken[0]:.2f} s, least {min(taken):.2f} s")


if __name__ == "__main__":
    main()
