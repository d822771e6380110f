"""How long a huge tensor takes to display, and a number of a real batch to explain."""

import time
import timeit

import minidl as md
import minidl.nn.functional as F
from minidl import nn


def best_ms(job):
    return 1000 * min(timeit.repeat(job, timer=time.process_time, number=1, repeat=7))


def main():
    md.manual_seed(0)
    huge = md.randn(4096, 4096)
    huge[1000, 3000] = float("nan")
    size = sum(len(text.encode()) for text in huge._repr_mimebundle_().values())
    print(f"4096x4096 tensor: {best_ms(huge._repr_mimebundle_):.0f} ms, {size / 1000:.0f} kB")

    layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1352, 10)]
    model = nn.Sequential(*layers)
    loss = F.cross_entropy(model(md.rand(64, 1, 28, 28)), md.randint(0, 10, (64,)))
    took = best_ms(lambda: md.why(loss, of=model[0].weight, at=(0, 0, 1, 1), grad=True))
    print(f"why for a filter's gradient, 64 images of 28x28: {took:.0f} ms")


if __name__ == "__main__":
    main()
