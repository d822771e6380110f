"""Read the views' HTML and SVG as a person would see them."""

import base64
import re
from html.parser import HTMLParser

AWKWARD_NAMES = ["<script>", "a|b", "ij,jk->ik", "say \"hi\" & 'bye'", "end\\", "重み", "{0}%s"]


class Page(HTMLParser):
    """The text of some HTML, by class, and the digits of its clickable cells."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.cells, self.tags, self._open = {}, {}, set(), []
        self.words = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        classes = attributes.get("class", "").split()
        self._open.append((classes, attributes.get("data-pick") if tag == "g" else None))
        for name in classes:
            self.texts.setdefault(name, []).append("")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        self.words.append(data)
        for classes, token in self._open:
            for name in classes:
                self.texts[name][-1] += data
            if token:
                self.cells[token] = data

    def __getitem__(self, name):
        return self.texts[f"md-{name}"][0]


def svg_of(thing):
    """The SVG inside the <img> that a notebook gets."""
    html = thing._repr_mimebundle_()["text/html"]
    return base64.b64decode(
        re.search(r'<img src="data:image/svg\+xml;base64,(.*?)"', html)[1]
    ).decode()
