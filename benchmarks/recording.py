"""What `md.record` costs on one training step of the two-block transformer.

    python benchmarks/recording.py

The two take turns, and each time is the least CPU time of this process over the rounds.
"""

import time

from workloads import transformer

import minidl as md

ROUNDS = 15


def main():
    step = transformer(md, lambda fn: fn, 1)

    def recorded():
        with md.record():
            step()

    times = {step: [], recorded: []}
    for _ in range(ROUNDS):
        for action, taken in times.items():
            start = time.process_time()
            action()
            taken.append(1000 * (time.process_time() - start))
    plain, watched = map(min, times.values())
    print(f"plain {plain:.1f} ms, recorded {watched:.1f} ms: {watched / plain:.2f} times")


if __name__ == "__main__":
    main()
