// The host of a live stepper: it asks the kernel, and keeps `index` the same on both sides.
export default {
  render({ model, el }) {
    const known = new Map(Object.entries(model.get("_opening"))), waiting = new Map();
    let reported = model.get("index");
    const ask = (key) => {
      if (!known.has(key)) {
        known.set(key, new Promise((resolve, reject) => waiting.set(key, { resolve, reject })));
        model.send({ key });
      }
      return known.get(key);
    };
    const receive = ({ key, value, error }) => {
      if (error || !/^(overview|frame|picture)/.test(key)) known.delete(key); // not worth keeping
      error ? waiting.get(key)?.reject(new Error(error)) : waiting.get(key)?.resolve(value);
      waiting.delete(key);
    };
    el.innerHTML = model.get("_shell");
    const stepper = mount(el.firstElementChild, {
      ask,
      // The next step is fetched while this one is read. If that fails, going there will say why.
      prepare: (key) => Promise.allSettled([ask(key)]),
      moved(index) {
        if (index === reported) return;
        model.set("index", (reported = index));
        model.save_changes();
      },
      download(page) {
        const href = URL.createObjectURL(new Blob([page], { type: "text/html" }));
        Object.assign(document.createElement("a"), { href, download: "stepper.html" }).click();
      },
    }, reported);
    model.on("msg:custom", receive);
    model.on("change:index", () => {
      if (model.get("index") !== reported) stepper.follow((reported = model.get("index")));
    });
    return stepper.pause;
  },
};
