// The graph on the stage. Python drew it once, with the steps that touch each mark written on it.

const PHASES = ["forward", "backward", "update"];
const numbers = (text) => (text ? text.split(" ").map(Number) : []);
const within = ([first, last], index) => first <= index && index <= last;
const spans = (text) => numbers(text).flatMap((end, i, ends) => (i % 2 ? [[ends[i - 1], end]] : []));
const spanAt = (text, index) => spans(text).find((span) => within(span, index));
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

// `known` is the last step whose results may be seen: a quiz holds back the one that it asks about.
function markStage(stage, phase, index, known) {
  for (const { classList, dataset } of stage.querySelectorAll("[data-from]"))
    classList.toggle("unseen", known < dataset.from || known >= dataset.until);
  for (const { classList, dataset } of stage.querySelectorAll(".md-box, .md-frame")) {
    classList.toggle("waiting", index < numbers(dataset.forward)[0]);
    classList.toggle("active", Boolean(spanAt(dataset[phase], index)));
  }
  // Where a parameter has a box of its own, its update is there and not in the op that reads it.
  if (stage.querySelector(".active[data-visit-update]"))
    for (const box of stage.querySelectorAll(".md-box.active:not([data-visit-update])")) box.classList.remove("active");
  for (const { classList, dataset } of stage.querySelectorAll(".md-edge")) {
    const used = numbers(dataset.used), returned = numbers(dataset.returned);
    classList.toggle("waiting", index < used[0]);
    classList.toggle("returned", index >= returned[0]);
    classList.toggle("active", used.includes(index) || returned.includes(index));
  }
}

// Scroll one pane, and only if needed: scrollIntoView would move the notebook too.
function reveal(pane, element, behavior = "instant", beside = 0) {
  if (!element) return;
  const box = element.getBoundingClientRect(), view = pane.getBoundingClientRect();
  const zoom = view.width / pane.offsetWidth || 1;
  const off = (low, high, room) => box[low] < view[low] + room || box[high] > view[high] - room
    ? (box[low] + box[high] - view[low] - view[high]) / 2 / zoom : 0;
  // Not scrollBy, which would add to a smooth scroll that is still under way.
  pane.scrollTo({ left: pane.scrollLeft + off("left", "right", beside), top: pane.scrollTop + off("top", "bottom", 8), behavior });
}

// A click on a box goes to its step in the phase that we are in, and a second click to its next phase.
function stopAt({ dataset }, phase, index) {
  const stops = PHASES.map((name) => {
    const visit = dataset[`visit${name[0].toUpperCase()}${name.slice(1)}`];
    return { name, span: visit ? numbers(`${visit} ${visit}`) : spanAt(dataset[name], index) ?? spans(dataset[name])[0] };
  }).filter((stop) => stop.span);
  const current = stops.findIndex((stop) => within(stop.span, index));
  const stop = current >= 0 ? stops[(current + 1) % stops.length] : stops.find(({ name }) => name === phase) ?? stops[0];
  return { step: stop?.span[0], isThere: current >= 0 };
}

function paintTimeline(timeline, { count, stretches }, index) {
  let done = 0;
  const share = (steps) => `${(100 * steps) / count}%`;
  const bands = stretches.map(([phase, steps]) => `var(--md-${phase}) ${share(done)} ${share((done += steps))}`);
  Object.assign(timeline, { max: Math.max(count - 1, 0), value: index }).style.cssText =
    `--tick:${share(1)}; --gap:${count > 30 ? 0 : 2}px; --done:${share(index + 1)}; --bands:${bands}`;
}
