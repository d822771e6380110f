// What the stepper adds to a why: the trail of the numbers followed so far, and the loss curve.

// `stops` have a `name`, and `back(place)` returns to one. The middle of a long trail is folded.
function trailOf(stops, name, back) {
  const links = stops.map((stop, place) =>
    make("a", { href: "#", className: "md-back", onclick: () => back(place) }, stop.name));
  const line = make("div", { className: "md-followed" });
  const fill = (parts) => line.replaceChildren("Trail: ", ...parts.flatMap((part) => [part, " › "]), name);
  const unfold = make("a", { href: "#", className: "md-back", title: "Show the whole trail", onclick: () => fill(links) }, "…");
  fill(links.length > 3 ? [links[0], unfold, links.at(-1)] : links);
  return line;
}

// The dot is moved by a slider that lies unseen over the plot, so keys and touch work too.
function curveOf({ html, points }) {
  const curve = make("div", { innerHTML: html }).firstChild, $ = (selector) => curve.querySelector(selector);
  const move = () => {
    const { x, y, value, loss } = points[$("input").valueAsNumber];
    $("circle").setAttribute("transform", `translate(${x} ${y ?? -99})`);
    $(".md-curve-loss").textContent = loss;
    $(".md-curve-value").textContent = value;
  };
  $("input").addEventListener("input", move);
  move();
  return curve;
}
