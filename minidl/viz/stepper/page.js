// The host of a saved page: every answer is in a gzipped table, as base64.
const packed = Uint8Array.from(atob(document.getElementById("answers").textContent), (c) => c.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const answers = await new Response(unpacked).json();
const root = document.querySelector(".md-stepper"), isSlide = document.body.matches(".md-slides");

// Of each heat map, the page holds some spots: their keys are the map's, with "@x,y" put in.
const SPOT = /@([^;]*)/, spotsOf = new Map();
const mapOf = (key) => key.replace(SPOT, "@"), placeOf = (key) => key.match(SPOT)[1].split(",").map(Number);
for (const key of Object.keys(answers).filter((key) => SPOT.test(key)).map((key) => key.replace(/^why/, "pick")))
  spotsOf.set(mapOf(key), [...spotsOf.get(mapOf(key)) ?? [], key]);

// The same marking as Question.check in quiz.py.
const NUMBER = /-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?/gi;
const bare = (text) => text.replace(/[\s()[\]]/g, "").replace(/,$/, "");
function isRight(text, { numbers: wanted, range, tolerance, answer }) {
  if (!wanted) return text.trim() !== "" && bare(text) === bare(answer);
  const written = text.replaceAll("−", "-").replace(/-\s+/g, "-").match(NUMBER) ?? [], given = written.map(Number);
  if (!range) return given.join() === wanted.join();
  const isFraction = given.length === 2 && /[/÷]/.test(text);
  if (given.length !== 1 && !isFraction) return false;
  const [digits, power = 0] = written[0].toLowerCase().split("e");
  const rounding = isFraction ? 0 : 0.5 * 10 ** (power - (digits.split(".")[1]?.length ?? 0));
  const value = isFraction ? given[0] / given[1] : given[0], slack = Math.min(tolerance, rounding);
  return range[0] - slack <= value && value <= range[1] + slack;
}

// For most cells the page holds only the why. That goes under the figures that are already there.
const whyOf = (key) => answers[key.replace(/^pick/, "why")];
let shownStep; // how the keys of the body on screen begin
function withWhy(key) {
  const [[why, outlined], [, tour, index]] = [whyOf(key), key.split("|")];
  const isShown = shownStep === `pick|${tour}|${index}|`;
  const body = make("div", { innerHTML: isShown ? root.querySelector(".md-step-body").innerHTML : answers[`frame|${tour}|${index}|`].body });
  body.querySelector(".md-why").outerHTML = why;
  for (const old of body.querySelectorAll(".md-marks")) old.remove();
  for (const cell of body.querySelectorAll("g[data-pick], g[data-unheld]")) {
    cell.querySelector("text").removeAttribute("font-weight");
    cell.classList.toggle("md-outlined", outlined.includes(cell.dataset.pick ?? cell.dataset.unheld));
  }
  return body.innerHTML;
}

const stepper = mount(root, {
  holds: (key) => key in answers,
  ask(key) {
    if (key in answers) return answers[key];
    if (whyOf(key)) return withWhy(key);
    throw new Error("A saved page does not hold that. Run md.step in a notebook to see it.");
  },
  nearest(key) {
    const distance = (spot) => Math.hypot(...placeOf(spot).map((share, axis) => share - placeOf(key)[axis]));
    return spotsOf.get(mapOf(key))?.toSorted((a, b) => distance(a) - distance(b))[0];
  },
  // What the page cannot answer stops looking clickable.
  offer(body, pickKey, followKey) {
    let refused = 0;
    shownStep = pickKey("");
    for (const part of body.querySelectorAll("[data-pick], [data-pick-at]")) {
      const { pick, pickAt } = part.dataset;
      if (pick ? pickKey(pick) in answers || (part.matches("g") && whyOf(pickKey(pick))) : spotsOf.has(pickKey(`${pickAt}@`))) continue;
      part.removeAttribute(pick ? "data-pick" : "data-pick-at");
      part.dataset.unheld = pick ?? "";
      refused += 1;
    }
    for (const link of body.querySelectorAll("[data-follow]"))
      if (!(followKey(link.dataset.follow) in answers)) link.replaceWith(...link.childNodes);
    const invitation = !isSlide && body.querySelector("[data-pick], [data-pick-at]")
      ? "This page explains the numbers that show a hand when you point at them." : "";
    if (refused) for (const invite of body.querySelectorAll(".md-invite")) invite.textContent = invitation;
  },
  check: (text, { accepted, hint }) =>
    isRight(text, accepted) ? [true, `Right: ${accepted.answer}.`] : [false, `Not yet. ${hint}`],
  moved() {},
}, { index: Number(document.body.dataset.index), isSlide });
root.classList.toggle("md-whole", isSlide);
root.focus({ preventScroll: true });

// For camera.py.
window.slides = {
  show: (step) => stepper.show(step, true),
  async lineUp(steps) {
    const pages = [];
    for (const step of steps) {
      await this.show(step);
      pages.push(root.cloneNode(true));
      // A copy has not been scrolled, so what is in its panes is moved by as much.
      for (const pane of [".md-stage", ".md-layers"]) {
        const { scrollLeft, scrollTop } = root.querySelector(pane);
        for (const part of pages.at(-1).querySelector(pane).children) part.style.translate = `${-scrollLeft}px ${-scrollTop}px`;
      }
    }
    document.body.replaceChildren(...pages);
  },
};
