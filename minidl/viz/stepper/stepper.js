// Clicks and keys. Everything that is shown was rendered by Python: `host.ask(key)` fetches it,
// from the kernel or from a saved page's table. See `answer` in tour.py for the keys.

const KEYS = { ArrowLeft: "back", ArrowRight: "next", PageUp: "back", PageDown: "next",
  ArrowDown: "into", ArrowUp: "out", Home: "first", End: "last", " ": "play" };
const FULL_SIZE = [1120, 630]; // full screen lays out at least this much room, and enlarges it

function mount(root, host, start) {
  const $ = (selector) => root.querySelector(selector);
  const button = (name) => $(`[data-do="${name}"]`);
  const stage = $(".md-stage"), body = $(".md-step-body"), dock = $(".md-dock"), guess = $(".md-guess input");
  // Where we are: the tour, its step, and the folds entered. `callers` are the places that we
  // stepped into kernels from. `pick` is the cell on show, and `followed` the trail that led to it.
  let here = { tour: "", index: start.index, folds: [], callers: [] };
  let overview, survey, frame, question, drawn, pick = "", followed = [];
  let quizzing = false, stopsAtMinor = false, playing = 0;
  const keyOf = (kind, number = 0, text = "", tour = here.tour) => [kind, tour, number, text].join("|");
  const ask = (...parts) => host.ask(keyOf(...parts));
  const holds = (...parts) => host.holds?.(keyOf(...parts)) ?? true;
  const say = (text) => { $(".md-message").textContent = text; };
  const focus = (element) => element.focus({ preventScroll: true });

  // Each action waits for the one before, so that fast clicks all count.
  let queue = Promise.resolve();
  const later = (action) => (queue = queue.then(action).catch((error) => { pause(); say(error.message); }));
  // What nobody is waiting for. If it fails, asking for it in earnest will say why.
  const meanwhile = async (key) => { try { return await host.ask(key, true); } catch {} };

  // `inside` enters the layers around the step. `cell` is picked there, at the end of `trail`.
  async function go(changes, { revealed = false, report = true, inside = false, cell = "", trail = [] } = {}) {
    const to = { ...here, ...changes };
    const whole = await ask("overview", 0, "", to.tour);
    to.index = Math.max(0, Math.min(to.index, whole.count - 1));
    const step = await ask("frame", to.index, "", to.tour);
    if (inside) to.folds = step.trail.filter((level) => level.roomy).map((level) => level.fold);
    const left = to.folds.findIndex((fold, level) => fold !== step.trail[level]?.fold);
    if (left >= 0) to.folds = to.folds.slice(0, left);
    const group = step.trail[to.folds.length - 1]?.picture ?? 0;
    const picture = drawn === `${to.tour}|${group}` ? null : await ask("picture", group, "", to.tour);
    const asked = quizzing && !revealed && !cell && whole.count ? await ask("question", to.index, "", to.tour) : null;
    const html = cell ? await ask("pick", to.index, cell, to.tour) : asked?.html ?? step.body;
    const isNewTour = whole !== overview;
    [here, overview, frame, question, pick, followed] = [to, whole, step, asked, cell, trail];
    if (picture) {
      drawn = `${to.tour}|${group}`;
      stage.innerHTML = picture.graph;
      $(".md-key").innerHTML = picture.legend;
    }
    showControls();
    const curveDrawn = showBody(html);
    markStage(stage, frame.phase, here.index, question ? here.index - 1 : here.index);
    outline.show(overview.layers, frame.layer);
    showActive(picture ? "instant" : "smooth");
    if (report && !here.tour) host.moved(here.index);
    if (!isAtEnd()) meanwhile(keyOf("frame", Math.min(beyond(here.index, 1), overview.count - 1)));
    settled = Promise.all([curveDrawn, isNewTour ? showSurvey() : settled]);
  }
  let settled; // once all that arrives late is on screen too
  const showActive = (behavior) => reveal(stage, $(".md-box.active"), behavior, 120);

  function showControls() {
    const { index, folds, callers } = here, { notes } = overview;
    root.dataset.phase = frame.phase;
    $(".md-title").textContent = $(".md-title").title = frame.title;
    $(".md-line-text").innerHTML = frame.source;
    const hasFocus = root.contains(document.activeElement);
    if (!question && $(".md-guess").contains(document.activeElement)) focus(root);
    $(".md-guess").hidden = !question;
    if (question && hasFocus) focus(guess);
    guess.value = "";
    say("");
    Object.assign($(".md-banner"), { hidden: !notes.length, textContent: notes.join("\n") });
    $(".md-nesting").hidden = !overview.nested && !callers.length;
    const names = [...callers.flatMap((caller) => caller.names), ...entered()];
    const hidden = frame.trail[folds.length];
    $(".md-trail").textContent = names.length ? `Inside ${names.join(" › ")}`
      : hidden ? `This op is in ${hidden.name}. Into opens it.` : "";
    button("back").ariaDisabled = !index && !callers.length;
    button("next").ariaDisabled = button("over").ariaDisabled = isAtEnd();
    button("into").ariaDisabled = frame.trail.length === folds.length && !kernel();
    button("out").ariaDisabled = !names.length;
    button("quiz").ariaPressed = quizzing;
    Object.assign(button("minor"), { hidden: !overview.minor.length, ariaPressed: stopsAtMinor });
    Object.assign(button("latex"), { hidden: !frame.latex || Boolean(question) || pick.includes(";"), textContent: "LaTeX" });
    paintTimeline($(".md-timeline"), overview, index);
  }

  async function showSurvey() {
    const asked = overview;
    button("trouble").hidden = true;
    const found = await meanwhile(keyOf("survey"));
    if (!found || asked !== overview) return;
    survey = found;
    Object.assign(button("trouble"), { hidden: !survey.trouble, textContent: survey.trouble?.name });
    outline.showSizes(survey.sizes);
  }

  const pickKey = (token) => token + (pick.match(/;.*/)?.[0] ?? ""); // a leaf on show stays on show

  async function showBody(html) {
    const hadFocus = body.contains(document.activeElement) || dock.contains(document.activeElement);
    body.innerHTML = html;
    if (hadFocus) focus(root);
    host.offer?.(body, (token) => keyOf("pick", here.index, pickKey(token)), (token) => keyOf("follow", frame.pass, token));
    const why = body.querySelector("[data-name].md-why"), cell = why?.dataset.cell ?? "v";
    const back = (place) => later(() => go(followed[place].place, { cell: followed[place].pick, trail: followed.slice(0, place) }));
    if (followed.length) why?.append(trailOf(followed, why.dataset.name, back));
    const hasCurve = !cell.startsWith("v") && holds("curve", frame.pass, cell);
    const isComing = hasCurve && (host.holds || overview.curves[pick ? "clicked" : "unasked"]);
    // From one gradient to the next, the dock keeps its room, so that the graph keeps still.
    dock.replaceChildren(...isComing && dock.firstChild ? [make("div", { className: "md-coming" })] : []);
    if (!hasCurve) return;
    if (!isComing) {
      const plot = make("a", { href: "#", className: "md-back md-plotter" }, "Plot the loss against it");
      plot.onclick = () => later(async () => { showCurve(why, await ask("curve", frame.pass, cell), true); plot.remove(); });
      return why.append(plot);
    }
    // Whoever steps on at once does not wait for the curve.
    if (!host.holds && !pick) await new Promise((rested) => setTimeout(rested, 300));
    if (why.isConnected) showCurve(why, await meanwhile(keyOf("curve", frame.pass, cell)));
  }

  // The curve goes in the why if there is room, and otherwise just above it, beside the graph.
  function showCurve(why, answer, wasAsked = false) {
    if (!why.isConnected) return;
    dock.replaceChildren();
    if (!answer) return wasAsked && say("The loss cannot be worked out again from this number.");
    const curve = curveOf(answer), before = body.scrollHeight;
    why.prepend(curve);
    if (why.offsetWidth >= 440 && body.scrollHeight <= Math.max(before, body.clientHeight)) return;
    dock.append(curve);
    showActive("instant");
  }

  const entered = () => frame.trail.slice(0, here.folds.length).map((level) => level.name);
  const kernel = () => frame.kernel && holds("overview", 0, "", `${here.tour}/${frame.kernel.step}`) && frame.kernel;
  // The next step to stop at, in either direction. It may be past the end.
  const beyond = (index, way) => {
    do index += way; while (!stopsAtMinor && overview.minor.includes(index));
    return index;
  };
  const isAtEnd = () => here.index >= overview.count - 1 && !here.callers.length;
  // Past either end of a kernel's definition is the step that called it.
  const moveTo = (index) =>
    go(here.callers.length && !within([0, overview.count - 1], index) ? here.callers.at(-1) : { index });
  const jump = (steps) => {
    pause();
    later(() => go({ index: steps[frame.phase] ?? Object.values(steps)[0] }, { inside: true }));
  };

  function pause() {
    playing = clearInterval(playing);
    button("play").textContent = "Play";
  }

  const actions = {
    back: () => moveTo(beyond(here.index, -1)),
    next: () => moveTo(beyond(here.index, 1)),
    first: () => go({ index: 0 }),
    last: () => go({ index: Infinity }),
    trouble: () => go({ index: survey.trouble.step }, { inside: true }),
    reveal: () => go({}, { revealed: true }),
    save: async () => host.download(await ask("page")),
    full: () => (document.fullscreenElement === root ? document.exitFullscreen() : root.requestFullscreen()),
    minor() {
      button("minor").ariaPressed = stopsAtMinor = !stopsAtMinor;
    },
    async latex() {
      try {
        await navigator.clipboard.writeText(frame.latex);
        button("latex").textContent = "Copied";
      } catch { // a page that is not served securely has no clipboard
        say(frame.latex);
        getSelection().selectAllChildren($(".md-message"));
      }
    },
    quiz() {
      quizzing = !quizzing;
      return quizzing && !isAtEnd() && here.index ? actions.next() : go({}); // this one has been seen
    },
    into() {
      const { tour, folds, callers } = here, level = frame.trail[folds.length];
      if (level) return go({ folds: [...folds, level.fold] });
      if (!kernel()) return;
      const caller = { ...here, names: [...entered(), kernel().name] };
      return go({ tour: `${tour}/${kernel().step}`, index: 0, folds: [], callers: [...callers, caller] });
    },
    out: () => go(here.folds.length ? { folds: here.folds.slice(0, -1) } : here.callers.at(-1)),
    over() {
      const part = $(".md-fold.active") ?? [...stage.querySelectorAll(".md-frame.active")].at(-1) ?? $(".md-box.active");
      return moveTo(beyond(spanAt(part?.dataset[frame.phase], here.index)?.[1] ?? here.index, 1));
    },
    async play() {
      if (isAtEnd()) await actions.first();
      button("play").textContent = "Pause";
      const advance = async () => { if (playing) await actions.next(); if (isAtEnd() || question) pause(); };
      clearInterval(playing);
      playing = setInterval(() => later(advance), 900);
    },
  };

  function act(name) {
    const wasPlaying = playing;
    pause();
    if (!(name === "play" && wasPlaying)) later(actions[name]);
  }

  async function visit(box, opens) {
    const { step, isThere } = stopAt(box, frame.phase, here.index);
    if (step >= 0 && !(opens && isThere)) await go({ index: step });
    if (opens) await actions.into();
  }

  async function choose(token) {
    const wanted = keyOf("pick", here.index, pickKey(token)), held = host.nearest?.(wanted) ?? wanted;
    await go({}, { cell: held.split("|")[3], trail: followed });
    if (held !== wanted) say("A saved page holds some cells of a large picture. This is the nearest to your click.");
  }

  async function follow(link) {
    if (!link.isConnected) return; // a second click, after the first has led away
    const stop = { name: link.closest("[data-name]")?.dataset.name ?? frame.title, place: here, pick };
    const found = await ask("follow", frame.pass, link.dataset.follow);
    await go({ index: found.step }, { inside: true, cell: found.pick, trail: [...followed, stop] });
  }

  root.addEventListener("click", (event) => {
    const { target, clientX, clientY } = event;
    if (target.closest("a[href='#']")) event.preventDefault();
    // After a click with the mouse, Space is Play again, and not that button's key.
    if (event.detail && target.closest("button, summary")) focus(question ? guess : root);
    const part = target.closest("[data-do], .md-box, [data-follow], [data-pick], [data-pick-at]");
    if (!part) return;
    if (part.dataset.do) return act(part.dataset.do);
    pause();
    if (part.matches(".md-box")) return later(() => visit(part, target.closest(".toggle")));
    if (part.dataset.follow) return later(() => follow(part));
    const { x, y, width, height } = part.getBoundingClientRect();
    const token = part.dataset.pick ?? `${part.dataset.pickAt}@${(clientX - x) / width},${(clientY - y) / height}`;
    if (!question) later(() => choose(token));
  });
  root.addEventListener("keydown", (event) => {
    const { key, target, shiftKey } = event, name = key === "ArrowRight" && shiftKey ? "over" : KEYS[key];
    // Saving and running are the notebook's. It must not see a bare key: "x" would cut the cell.
    if (event.altKey || event.ctrlKey || event.metaKey || (key === "Enter" && shiftKey)) return;
    event.stopPropagation();
    const isTyping = target.matches(".md-search input, .md-curve input") || (target === guess && guess.value);
    const isPressing = key === " " && target.matches("button, summary, .md-guess input");
    if (!name || isPressing || (isTyping && !key.startsWith("Page"))) return;
    event.preventDefault();
    act(name);
  });
  let dragged; // only the newest place of a drag is worth fetching
  $(".md-timeline").addEventListener("input", ({ target }) => {
    pause();
    dragged = target.valueAsNumber;
    later(() => dragged === here.index || go({ index: dragged }));
  });
  $(".md-guess").addEventListener("submit", (event) => {
    event.preventDefault();
    later(async () => {
      if (!question) return;
      const [isRight, message] = host.check?.(guess.value, question) ?? await ask("check", here.index, guess.value);
      if (isRight) await actions.reveal();
      say(`${isRight ? "✓" : "✗"} ${message}`);
    });
  });
  const resized = new ResizeObserver(() => {
    const isFull = document.fullscreenElement === root;
    root.classList.toggle("md-whole", isFull || start.isSlide === true);
    root.style.zoom = isFull ? Math.max(1, Math.min(innerWidth / FULL_SIZE[0], innerHeight / FULL_SIZE[1])) : "";
    showActive("instant");
  });
  root.addEventListener("fullscreenchange", () => { resized.unobserve(stage); resized.observe(stage); });
  resized.observe(stage);

  const outline = outlineIn($(".md-outline"), jump);
  searchIn($(".md-search"), async () => [...overview.layers, ...await ask("names")], jump, () => focus(root));
  button("save").hidden = !host.download;
  button("full").hidden = !document.fullscreenEnabled;
  later(() => go({}, { report: false, inside: start.inside }));
  return {
    close() { pause(); resized.disconnect(); },
    async show(index, inside = false) {
      await later(() => go({ ...here.callers[0], index }, { report: false, inside }));
      await settled;
      showActive("instant");
    },
  };
}
