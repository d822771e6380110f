"""How long the views take: a two-block transformer in the stepper, and very large graphs.

    python benchmarks/views.py [--large] [--browser]

Times are the CPU time of this process. `--large` adds a GPT of 86 million weights, and needs
2 GB. `--browser` adds the time from a click on Next until the step
is on screen in JupyterLab; it needs Chromium and the `test` extra.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from workloads import classes, transformer_model

import minidl as md

_CLICK_THROUGH = """async count => {
    const title = document.querySelector(".md-title"), times = [];
    while (times.length < count) {
        await new Promise(read => setTimeout(read, 250));  // as fast as anyone steps
        const start = performance.now();
        await new Promise(changed => {
            new MutationObserver(changed).observe(title, {childList: true});
            document.querySelector("[data-do=next]").click();
        });
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - start);
    }
    return times;
}"""


def transformer_loss():
    scores = transformer_model(md)(md.tensor(classes(65, 16, 64)))
    return md.nn.functional.cross_entropy(scores, md.tensor(classes(65, 16 * 64)))


def cnn_loss():
    nn = md.nn
    layers = [nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 10))
    return nn.functional.cross_entropy(model(md.rand(4, 1, 8, 8)), md.tensor(classes(10, 4)))


def large_gpt():
    """Twelve blocks and 86 million weights, on 32 tokens."""
    from minidl.course.gpt import GPT

    model, ids = GPT(1000, 32, 768, 12, 12), md.tensor(classes(1000, 1, 32))
    with md.record() as run:
        md.nn.functional.cross_entropy(model(ids)[0], ids[0]).backward()
    start = time.process_time()
    stepper = md.step(run)
    stepper._repr_mimebundle_()
    print(f"Open a Run of a 12-block GPT: {1000 * (time.process_time() - start):.0f} ms")
    print(f"Then size its gradients and look for NaN: {milliseconds(stepper._tour.survey):.0f} ms")
    times = [milliseconds(stepper._tour.frame, index) for index in range(len(stepper.steps))]
    print(f"Render each of its {len(times)} steps: {spread(times)}")


def milliseconds(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return 1000 * (time.process_time() - start)


def spread(times):
    return f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"


def draw_or_refuse(x):
    try:
        md.draw(x)._repr_mimebundle_()
    except md.ArgumentError as refusal:
        print(f"  refused: {refusal}")


def in_python():
    loss = transformer_loss()
    for which in ("first, with imports", "again"):
        taken = milliseconds(lambda: md.step(loss)._repr_mimebundle_())
        print(f"Open the stepper, {which}: {taken:.0f} ms")
    tour = md.step(loss)._tour
    times = [milliseconds(tour.frame, index) for index in range(len(tour.steps))]
    print(f"Render each of its {len(times)} steps: {spread(times)}")
    small = md.step(cnn_loss())
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "cnn.html")
        taken = milliseconds(small.save, page)
        print(f"Save a small CNN's page: {taken:.0f} ms, {page.stat().st_size / 1e6:.1f} MB")
    for count in (20_000, 100_000):
        x = md.tensor(1.0, requires_grad=True)
        for _ in range(count):
            x = x * 1.00001
        print(f"Draw a chain of {count:,} ops: {milliseconds(draw_or_refuse, x):.0f} ms")
    return sum(not step.is_minor for step in tour.worded)


def in_browser(steps):
    here = Path(__file__).resolve().parent
    sys.path.append(str(here.parent))
    from tests.browser.lab import chromium, serve

    cell = f"import sys; sys.path.insert(0, {str(here)!r})\n"
    cell += "from views import md, transformer_loss\nmd.step(transformer_loss())"
    with (
        tempfile.TemporaryDirectory() as home,
        chromium() as browser,
        serve(browser, Path(home)) as lab,
        lab.open([cell]) as notebook,
    ):
        notebook.run_all()
        notebook.page.wait_for_selector(".md-box")
        print(f"From click to screen: {spread(notebook.page.evaluate(_CLICK_THROUGH, steps - 1))}")


if __name__ == "__main__":
    step_count = in_python()
    if "--large" in sys.argv:
        large_gpt()
    if "--browser" in sys.argv:
        in_browser(step_count)
