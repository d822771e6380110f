// Clicks, keys and scrolling. Everything that is shown was rendered by Python: `host.ask(key)`
// fetches it, from the kernel or from a saved page's table. See `answer` in tour.py for the keys.

const KEYS = { ArrowLeft: "back", ArrowRight: "next", ArrowDown: "into", ArrowUp: "out",
  Home: "first", End: "last", " ": "play" };
const WAITING = "Waiting for Python. If the kernel has restarted, run this cell again.";
const numbers = (text) => (text ? text.split(" ").map(Number) : []);
const within = ([first, last], index) => first <= index && index <= last;

function mount(root, host, start) {
  const $ = (selector) => root.querySelector(selector);
  const button = (name) => $(`[data-do="${name}"]`);
  const stage = $(".md-stage"), body = $(".md-step-body"), guess = $(".md-guess input");
  // Where we are: the tour, its step, and the folds entered. `callers` are the places that we
  // stepped into kernels from.
  let here = { tour: "", index: start, folds: [], callers: [] };
  let overview, frame, question, drawn, quizzing = false, playing = 0;
  const ask = (kind, number, text = "", tour = here.tour) => host.ask([kind, tour, number, text].join("|"));
  const say = (text) => { $(".md-message").textContent = text; };

  // Each action waits for the one before, so that fast clicks all count.
  let queue = Promise.resolve();
  const later = (action) => (queue = queue.then(async () => {
    const slow = setTimeout(say, 1500, WAITING);
    try { await action(); } catch (error) { pause(); say(error.message); }
    clearTimeout(slow);
    if ($(".md-message").textContent === WAITING) say("");
  }));

  async function go(changes, { revealed = false, report = true } = {}) {
    const to = { ...here, ...changes };
    const whole = await ask("overview", 0, "", to.tour);
    to.index = Math.max(0, Math.min(to.index, whole.count - 1));
    const step = await ask("frame", to.index, "", to.tour);
    const left = to.folds.findIndex((fold, level) => fold !== step.trail[level]?.fold);
    if (left >= 0) to.folds = to.folds.slice(0, left);
    const group = step.trail[to.folds.length - 1]?.picture ?? 0;
    const picture = drawn === `${to.tour}|${group}` ? null : await ask("picture", group, "", to.tour);
    question = quizzing && !revealed && whole.count ? await ask("question", to.index, "", to.tour) : null;
    [here, overview, frame] = [to, whole, step];
    if (picture) {
      drawn = `${to.tour}|${group}`;
      stage.innerHTML = picture.graph;
      $(".md-key").innerHTML = picture.legend;
    }
    showControls();
    showGraph(picture ? "instant" : "smooth");
    if (report && !here.tour) host.moved(here.index);
    if (here.index + 1 < overview.count) host.prepare?.(`frame|${here.tour}|${here.index + 1}|`);
  }

  function showControls() {
    const { index, folds, callers } = here, { count, forward, notes, trouble } = overview;
    root.dataset.phase = index < forward ? "forward" : "backward";
    $(".md-title").textContent = frame.title;
    $(".md-line-text").innerHTML = frame.source;
    body.innerHTML = question?.html ?? frame.body;
    if (!question && document.activeElement.closest(".md-guess") === $(".md-guess")) root.focus();
    $(".md-guess").hidden = !question;
    guess.value = "";
    say("");
    Object.assign($(".md-banner"), { hidden: !notes.length, textContent: notes.join("\n") });
    Object.assign(button("trouble"), { hidden: !trouble, textContent: trouble?.name });
    $(".md-nesting").hidden = !overview.nested && !callers.length;
    const names = [...callers.flatMap((caller) => caller.names), ...entered()];
    const hidden = frame.trail[folds.length];
    $(".md-trail").textContent = names.length ? `Inside ${names.join(" › ")}`
      : hidden ? `This op is in ${hidden.name}. Into opens it.` : "";
    button("back").ariaDisabled = index === 0 && !callers.length;
    button("next").ariaDisabled = button("over").ariaDisabled = isAtEnd();
    button("into").ariaDisabled = frame.trail.length === folds.length && !frame.kernel;
    button("out").ariaDisabled = !names.length;
    button("quiz").ariaPressed = quizzing;
    const tick = 200 / count;
    Object.assign($(".md-timeline"), { max: Math.max(count - 1, 0), value: index }).style.cssText =
      `--tick:${tick}px; --gap:${tick < 5 ? 0 : 2}px; --thumb:${Math.max(tick, 6)}px;` +
      `--turn:${tick * forward}px; --done:${tick * (index + 1)}px`;
  }

  function showGraph(behavior) {
    const { index } = here, known = question ? index - 1 : index, phase = root.dataset.phase;
    for (const { classList, dataset } of stage.querySelectorAll("[data-from]"))
      classList.toggle("unseen", known < dataset.from || known >= dataset.until);
    for (const { classList, dataset } of stage.querySelectorAll(".md-box, .md-frame")) {
      classList.toggle("waiting", index < numbers(dataset.forward)[0]);
      classList.toggle("active", within(numbers(dataset[phase]), index));
    }
    for (const { classList, dataset } of stage.querySelectorAll(".md-edge")) {
      const used = numbers(dataset.used), returned = numbers(dataset.returned);
      classList.toggle("waiting", index < used[0]);
      classList.toggle("returned", index >= returned[0]);
      classList.toggle("active", used.includes(index) || returned.includes(index));
    }
    // Scroll the stage alone, and only if needed: scrollIntoView would move the notebook too.
    const node = $(".md-box.active")?.getBoundingClientRect(), view = stage.getBoundingClientRect();
    const off = (low, high, room) => node[low] < view[low] + room || node[high] > view[high] - room
      ? (node[low] + node[high] - view[low] - view[high]) / 2 : 0;
    if (!node) return;
    // Not scrollBy, which would add to a smooth scroll that is still under way.
    const left = stage.scrollLeft + off("left", "right", 150);
    stage.scrollTo({ left, top: stage.scrollTop + off("top", "bottom", 12), behavior });
  }

  const entered = () => frame.trail.slice(0, here.folds.length).map((level) => level.name);
  const isAtEnd = () => here.index >= overview.count - 1 && !here.callers.length;
  // Past either end of a kernel's definition is the step that called it.
  const moveTo = (index) =>
    go(here.callers.length && !within([0, overview.count - 1], index) ? here.callers.at(-1) : { index });

  function pause() {
    playing = clearInterval(playing);
    button("play").textContent = "Play";
  }

  const actions = {
    back: () => moveTo(here.index - 1),
    next: () => moveTo(here.index + 1),
    first: () => go({ index: 0 }),
    last: () => go({ index: Infinity }),
    trouble: () => go({ index: overview.trouble.step }),
    reveal: () => go({}, { revealed: true }),
    save: async () => host.download(await ask("page", 0)),
    async quiz() {
      quizzing = !quizzing;
      await (quizzing && !isAtEnd() && here.index ? actions.next() : go({})); // this one has been seen
      if (question) guess.focus();
    },
    into() {
      const { tour, folds, callers } = here, level = frame.trail[folds.length], { kernel } = frame;
      if (level) return go({ folds: [...folds, level.fold] });
      const caller = { ...here, names: [...entered(), kernel?.name] };
      if (kernel) return go({ tour: `${tour}/${kernel.step}`, index: 0, folds: [], callers: [...callers, caller] });
    },
    out: () => go(here.folds.length ? { folds: here.folds.slice(0, -1) } : here.callers.at(-1)),
    over() {
      const part = $(".md-fold.active") ?? [...stage.querySelectorAll(".md-frame.active")].at(-1) ?? $(".md-box.active");
      return moveTo((numbers(part?.dataset[root.dataset.phase])[1] ?? here.index) + 1);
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

  // A click goes to the node in the pass that we are in. A second click goes to its other pass.
  async function visit({ dataset }, opens) {
    const spans = [dataset.forward, dataset.backward].filter(Boolean).map(numbers);
    const stops = dataset.visits ? numbers(dataset.visits).map((step) => [step, step]) : spans;
    const current = stops.findIndex((span) => within(span, here.index));
    const stop = current >= 0 ? stops.at(current - 1) : stops.at(here.index < overview.forward ? 0 : -1);
    if (stop && stop[0] >= 0 && !(opens && current >= 0)) await go({ index: stop[0] });
    if (opens) await actions.into();
  }

  async function pick(token) {
    body.innerHTML = await ask("pick", here.index, token);
    say("");
  }

  root.addEventListener("click", ({ target, clientX, clientY }) => {
    const part = target.closest("[data-do], .md-box, [data-pick], [data-pick-at]");
    if (!part) return;
    if (part.dataset.do) return act(part.dataset.do);
    pause();
    if (part.matches(".md-box")) return later(() => visit(part, target.closest(".toggle")));
    const { x, y, width, height } = part.getBoundingClientRect();
    const token = part.dataset.pick ?? `${part.dataset.pickAt}@${(clientX - x) / width},${(clientY - y) / height}`;
    if (!question) later(() => pick(token));
  });
  root.addEventListener("keydown", (event) => {
    const { key, target } = event, name = key === "ArrowRight" && event.shiftKey ? "over" : KEYS[key];
    event.stopPropagation(); // or the notebook would take the key as one of its shortcuts
    const isTyping = target === guess || (key === " " && target.matches("button, summary"));
    if (!name || isTyping || event.altKey || event.ctrlKey || event.metaKey) return;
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
      const [isRight, message] = host.check?.(guess.value, question) ?? await ask("check", here.index, guess.value);
      if (isRight) await actions.reveal();
      say(`${isRight ? "✓" : "✗"} ${message}`);
    });
  });

  button("save").hidden = !host.download;
  later(() => go({}, { report: false }));
  return { pause, follow: (index) => later(() => go({ ...here.callers[0], index }, { report: false })) };
}
