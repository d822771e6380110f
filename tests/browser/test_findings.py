"""md.explain in real JupyterLab."""

from playwright.sync_api import expect

BROKEN = """
import minidl as md
from minidl import nn
model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 3))
x, y = md.randn(16, 2), md.randint(3, (16,))
log_probs = model(x).log_softmax(0)
loss = nn.functional.nll_loss(log_probs, y)
"""


def test_a_finding_has_a_picture_and_opens_the_stepper_at_its_op(lab):
    with lab.open([BROKEN, "md.explain(loss)"], height=720, width=1280) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        picture = output.locator("img[alt^='how far']:visible")
        expect(picture).to_have_count(1)
        output.get_by_role("button", name="Open the stepper at log_probs").click()
        expect(output.get_by_role("button", name="Next")).to_be_visible()
        notebook.reopen()
        expect(picture).to_have_count(1)
        expect(output.get_by_text("Run this cell")).to_be_visible()
