"""How long the views take: a two-block transformer in the stepper, and very large graphs.

    python benchmarks/views.py [--browser]

Times are the CPU time of this process. `--browser` adds the time from a click on Next until the
step is on screen in JupyterLab; it needs Chromium and the `test` extra.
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
    for count in (20_000, 100_000):
        x = md.tensor(1.0, requires_grad=True)
        for _ in range(count):
            x = x * 1.00001
        print(f"Draw a chain of {count:,} ops: {milliseconds(draw_or_refuse, x):.0f} ms")
    return len(times)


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
    if "--browser" in sys.argv:
        in_browser(step_count)
