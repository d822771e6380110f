"""What md.viz.monitor adds to a training loop in a real Jupyter kernel, as a Markdown table.

    python benchmarks/monitor.py

Two runs of the same loop differ by more than the monitor costs, so the time is split inside one
run. A stopwatch goes round each training step, and all the kernel's other CPU time, on any thread,
counts against the monitor, less the stopwatch's own cost. The browser's time is not in it.
"""

import json

from jupyter_client.manager import run_kernel

SETUP = """
import json, time
import minidl as md
import minidl.nn.functional as F
from minidl import nn

def run(sizes, batch, seconds, logging=True):
    model = nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))
    optimizer = md.optim.SGD(model.parameters(), lr=0.01)
    x, y = md.randn(batch, sizes[0]), md.arange(batch) % sizes[2]
    started, training, steps = time.process_time(), 0.0, 0
    with md.viz.monitor() as watch:
        while training < seconds:
            before = time.thread_time()
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            training += time.thread_time() - before
            steps += 1
            if logging:
                watch.log(loss=loss)
    print(json.dumps([steps, training, time.process_time() - started - training]))

def seconds_to_draw(count):
    watch = md.viz.monitor()
    for i in range(count):
        watch.log(loss=1 / (i + 1))
    watch.close()
    before = time.thread_time()
    watch._repr_mimebundle_()
    print(time.thread_time() - before)
"""
MODELS = {"2-16-2, batch 32": ((2, 16, 2), 32), "784-128-10, batch 64": ((784, 128, 10), 64)}


def printed(client, code):
    messages = []
    reply = client.execute_interactive(code, output_hook=messages.append)
    if reply["content"]["status"] != "ok":
        raise RuntimeError(reply["content"]["evalue"])
    return json.loads("".join(m["content"].get("text", "") for m in messages) or "null")


def main():
    with run_kernel() as client:
        printed(client, SETUP)
        *_, first = printed(client, "run((2, 16, 2), 32, 1e-9)")
        print(f"The first monitor in a kernel, with its imports: {first * 1e3:.0f} ms\n")
        *_, empty = printed(client, "run((2, 16, 2), 32, 1e-9, logging=False)")
        print("| MLP | Training | Steps | Monitor | Added |\n|---|---|---|---|---|")
        for name, (sizes, batch) in MODELS.items():
            steps, _, idle = printed(client, f"run({sizes}, {batch}, 2, logging=False)")
            stopwatch = max(idle - empty, 0) / steps
            for seconds in (0.1, 1, 5):
                steps, training, added = printed(client, f"run({sizes}, {batch}, {seconds})")
                added -= steps * stopwatch
                cost = f"{added * 1e3:.0f} ms | {added / training:.1%}"
                print(f"| {name} | {seconds} s | {steps:,} | {cost} |", flush=True)
        for count in (1_000, 1_000_000):
            seconds = printed(client, f"seconds_to_draw({count})")
            print(f"\nOne picture of {count:,} values: {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
