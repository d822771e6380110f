// The playground's controls. Python trains and draws; this asks it to, one request at a time.
const FRAME = 50; // the fewest milliseconds between pictures

export default {
  render({ model, el }) {
    el.innerHTML = `<div class="md-view md-playground">
      <div class="md-settings"></div>
      <div class="md-actions">
        <button data-do="train">Train</button>
        <button data-do="step" title="Update the weights once">Step</button>
        <button data-do="reset" title="Go back to the first weights">Reset</button>
        <span class="md-status"></span>
        <button data-do="open" title="See the coming step, op by op">Open in stepper</button>
      </div>
      <div class="md-notice" role="status"></div>
      <div class="md-notes"></div>
      <div class="md-fault" role="alert"></div>
      <div class="md-picture" role="img"></div>
    </div>`;
    const find = (selector) => el.querySelector(selector);
    const call = connect(model, el.firstElementChild), queue = [];
    let training = false, waiting = false, timer, controls;

    async function next() {
      clearTimeout(timer);
      if (waiting) return;
      if (!el.isConnected) setTraining(false);
      const request = queue.shift() ?? (training && { do: "train" });
      if (!request) return;
      waiting = true;
      const askedAt = performance.now(), error = await call(request).catch((error) => error);
      waiting = false;
      find(".md-fault").textContent = error?.message;
      if (error) {
        setTraining(false);
        controls = null; // a menu goes back from a choice that was refused
      }
      if (controls !== JSON.stringify(model.get("shown").controls)) show();
      timer = setTimeout(next, queue.length ? 0 : FRAME - (performance.now() - askedAt));
    }

    function setTraining(on) {
      training = on;
      find('[data-do="train"]').textContent = on ? "Pause" : "Train";
    }

    function menu({ name, title, options, chosen }) {
      const label = document.createElement("label"), select = document.createElement("select");
      select.append(...options.map((option, i) => new Option(option, option, false, i === chosen)));
      select.ariaLabel = title;
      select.onchange = () => {
        queue.push({ do: "set", name, value: options[select.selectedIndex] });
        next();
      };
      label.append(title, select);
      return label;
    }

    function show() {
      const shown = model.get("shown");
      find(".md-picture").innerHTML = shown.picture;
      find(".md-picture").ariaLabel = shown.summary;
      find(".md-status").textContent = shown.status;
      find(".md-notes").textContent = shown.notes;
      // An open menu must stay open while the pictures change, so only touch them when they do.
      if (controls === JSON.stringify(shown.controls) || queue.length) return;
      controls = JSON.stringify(shown.controls);
      const focused = el.contains(document.activeElement) && document.activeElement.ariaLabel;
      find(".md-settings").replaceChildren(...shown.controls.map(menu));
      if (focused) find(`select[aria-label="${focused}"]`)?.focus();
    }

    for (const button of el.querySelectorAll("button")) {
      button.onclick = () => {
        const action = button.dataset.do;
        setTraining(action === "train" && !training);
        if (action !== "train") queue.push({ do: action });
        next();
      };
    }
    model.on("change:shown", show);
    show();
    return () => setTraining(false);
  },
};
