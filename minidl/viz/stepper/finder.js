// Finding one's way: the outline of the layers, and the search. Both call `jump(steps)`, where
// `steps` has a step for each phase that the layer or the name takes part in.

const MOST_FOUND = 8;

function outlineIn(nav, jump) {
  let layers, rows, active, chosen; // `chosen` holds what the reader has opened or closed by hand
  const around = (row) => (row == null ? [] : [row, ...around(layers[row].parent)]);

  function draw(newLayers) {
    [layers, chosen] = [newLayers, new Map()];
    const parents = new Set(layers.map((layer) => layer.parent));
    rows = layers.map(({ name, path, steps }, row) => {
      const opener = make("button", { className: "md-opener", ariaLabel: `Open or close ${path}`, disabled: !parents.has(row) });
      opener.onclick = () => { chosen.set(row, opener.ariaExpanded !== "true"); fold(); };
      const link = make("button", { className: "md-layer", title: path, onclick: () => jump(steps) }, make("span", {}, name), make("i"));
      return make("div", { style: `padding-left:${10 * (around(row).length - 1)}px` }, opener, link);
    });
    nav.replaceChildren(make("div", { className: "md-layers" }, ...rows), make("p"));
    nav.hidden = rows.length < 2;
  }

  function fold() {
    const path = around(active), isOpen = (row) => chosen.get(row) ?? path.slice(1).includes(row);
    rows.forEach((element, row) => {
      element.hidden = !around(row).slice(1).every(isOpen);
      element.firstChild.ariaExpanded = isOpen(row);
    });
    const shown = path.find((row) => !rows[row].hidden);
    rows.forEach((element, row) => { element.ariaCurrent = row === shown; });
    return rows[shown];
  }

  return {
    show(newLayers, row) {
      if (newLayers !== layers) draw(newLayers);
      active = row;
      reveal(nav.firstChild, fold());
    },
    // On a log scale, which is how a vanishing gradient shows.
    showSizes(sizes) {
      const logs = sizes.filter((size) => size > 0).map(Math.log10);
      const high = Math.max(...logs), low = Math.min(...logs, high - 1.5) - 0.2;
      sizes.forEach((size, row) => {
        const link = rows[row].lastChild, bar = link.lastChild;
        if (size === null) return;
        if (size > 0) bar.style.width = `${(40 * (Math.log10(size) - low)) / (high - low)}px`;
        else bar.textContent = size;
        link.title = `${layers[row].path}: its weights' gradients have a root mean square of ${size.toPrecision?.(3) ?? size}`;
      });
      nav.lastChild.textContent = sizes.some((size) => size !== null) ? "bars: gradient size (log)" : "";
    },
  };
}

// `entries()` promises all that can be found. `done()` takes the focus back.
function searchIn(search, entries, jump, done) {
  const [input, list] = search.children;
  let marked = 0, listed;
  const mark = (place) => {
    const options = list.querySelectorAll("button");
    marked = Math.max(0, Math.min(place, options.length - 1));
    options.forEach((option, i) => { option.ariaSelected = i === marked; });
  };
  const close = () => { [input.value, list.hidden] = ["", true]; };

  async function show() {
    const all = await entries(), words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    // A whole name comes first, then the last part of a path, then an op, then any other match.
    const closeness = ({ path, op = "" }) =>
      ([path, path.split(".").at(-1), op].findIndex((text) => text.toLowerCase() === words.join(" ")) + 4) % 4;
    const found = all.filter(({ path, op = "" }) => words.every((word) => `${path} ${op}`.toLowerCase().includes(word)))
      .sort((a, b) => closeness(a) - closeness(b));
    const options = found.slice(0, MOST_FOUND).map(({ path, op, steps }) => make("button", {
      role: "option", tabIndex: -1, onclick() { close(); done(); jump(steps); },
    }, path, " ", make("small", {}, op ?? "layer")));
    const rest = found.length - options.length;
    list.replaceChildren(...options, make("p", {}, rest ? `${rest} more` : found.length ? "" : "Nothing here has that name."));
    list.hidden = !words.length;
    mark(0);
  }

  input.addEventListener("input", () => { listed = show().catch(close); });
  input.addEventListener("blur", close);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // or the blur would come first
  input.addEventListener("keydown", async (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") mark(marked + (event.key === "ArrowUp" ? -1 : 1));
    if (event.key === "Escape") done();
    if (event.key !== "Enter" || event.shiftKey || event.ctrlKey) return;
    await listed;
    if (!list.hidden) list.querySelectorAll("button")[marked]?.click();
  });
}
