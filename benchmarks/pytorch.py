"""What it costs to record one training step of a pretrained PyTorch model, and to step through it.

    python benchmarks/pytorch.py [MODEL ...]

It downloads both models, and needs transformers and 4 GB. Each step runs on one core, in a process
of its own, once alone and once recorded. Times are CPU time. A step's memory is the weights, and
how far the process's peak rises above that of the loaded model after one prediction.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import multiprocessing
import resource
import statistics
import sys
import time

import numpy as np
import torch
import transformers
from matplotlib.cbook import get_sample_data
from PIL import Image

import minidl as md


def distilgpt2():
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer("The quick brown fox jumps over the lazy dog.", return_tensors="pt").input_ids
    assert ids.shape == (1, 10)
    md.label(ids, "batch", "time", time=tokenizer.batch_decode(ids.T))
    return transformers.AutoModelForCausalLM.from_pretrained(name), dict(input_ids=ids, labels=ids)


def resnet50():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    photo = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((224, 224))
    pixels = torch.tensor(np.array(photo)).permute(2, 0, 1)[None].contiguous() / 127.5 - 1
    return model, dict(pixel_values=pixels, labels=torch.tensor([652]))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(build, optimizer_name, is_recorded):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, batch = build()
    optimizer = getattr(torch.optim, optimizer_name)(model.parameters(), lr=1e-4)
    with torch.no_grad():
        model(**batch)  # the weights are read from their file only now
    loaded, start = peak_megabytes(), time.process_time()
    with md.record() if is_recorded else torch.enable_grad() as run:
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    found = {"step": time.process_time() - start}
    if is_recorded:
        assert not run.opaque and not run.notes, run.notes
        stepper = md.step(run)
        stepper._repr_mimebundle_()
        found["open"], found["frames"] = time.process_time() - start, []
        for index in range(len(stepper.steps)):
            start = time.process_time()
            stepper._tour.frame(index)
            found["frames"].append(1000 * (time.process_time() - start))
    weights = sum(weight.nbytes for weight in model.parameters()) / 2**20
    return found | {"weights": weights, "memory": weights + peak_megabytes() - loaded}


def in_own_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


if __name__ == "__main__":
    for build in (distilgpt2, resnet50):
        for name in (
            ("SGD", "AdamW") if build.__name__ in (sys.argv[1:] or [build.__name__]) else ()
        ):
            alone, recorded = (in_own_process(build, name, which) for which in (False, True))
            added, frames = recorded["memory"] - alone["memory"], recorded["frames"]
            print(f"{build.__name__} with {name}")
            print(f"  PyTorch alone: {alone['step']:.1f} s, {alone['memory']:.0f} MB")
            print(f"  of which the weights: {alone['weights']:.0f} MB")
            print(f"  record: {recorded['step']:.1f} s; record and open: {recorded['open']:.1f} s")
            print(f"  memory added: {added:.0f} MB, {added / alone['memory']:.2f} times PyTorch's")
            print(f"  steps over 200 ms: {sum(taken > 200 for taken in frames)}")
            median, slowest = statistics.median(frames), max(frames)
            print(
                f"  each of {len(frames)} steps: median {median:.0f} ms, slowest {slowest:.0f} ms"
            )
