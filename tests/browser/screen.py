"""A stepper in a page, for the tests that work one."""

from playwright.sync_api import expect


class Screen:
    """One stepper, as a person sees and works it."""

    def __init__(self, area):
        self.root = area.locator(".md-stepper")
        self.title = self.root.locator(".md-title")

    def __getitem__(self, selector):
        return self.root.locator(selector)

    def press(self, *names):
        for name in names:
            self.root.get_by_role("button", name=name).click()

    def box(self, name):
        return self[f'.md-box[data-name="{name}"]']

    def shows(self, title):
        expect(self.title).to_contain_text(title)

    def cells(self, caption):
        figure = self[".md-figure"].filter(has_text=caption).last
        return figure.locator("g[data-pick]")

    def numbers(self, caption):
        return [float(text) for text in self.cells(caption).all_text_contents()]

    def places(self):
        script = """boxes => boxes.map(box => {
            const [a, b] = [box, box.closest(".md-stepper")].map(e => e.getBoundingClientRect());
            return [Math.round(a.x - b.x), Math.round(a.y - b.y)];
        })"""
        return self[".md-box .body"].evaluate_all(script)

    def guess(self, text):
        self[".md-guess input"].fill(text)
        self[".md-guess input"].press("Enter")

    def go(self, index):
        self[".md-timeline"].fill(str(index))

    def find(self, name):
        self[".md-search input"].fill(name)
        self[".md-search input"].press("Enter")

    def follow(self, place=0):
        """Click a link in the why, and wait for the why that it leads to."""
        why = self[".md-why"].element_handle()
        self["[data-follow]"].nth(place).click()
        why.wait_for_element_state("hidden")
