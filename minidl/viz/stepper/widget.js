// The host of a live stepper: it asks the kernel, and keeps `index` the same on both sides.
export default {
  render({ model, el }) {
    el.innerHTML = model.get("_shell");
    const root = el.firstElementChild, call = connect(model, root);
    const known = new Map(Object.entries(model.get("_opening"))), coming = new Map();
    let reported = model.get("index");
    const stepper = mount(root, {
      async ask(key, quiet) {
        if (known.has(key)) return known.get(key);
        if (coming.has(key)) return quiet ? coming.get(key) : call.patiently(coming.get(key));
        coming.set(key, call(key, quiet).finally(() => coming.delete(key)));
        const value = await coming.get(key);
        if (/^(overview|survey|names|frame|picture|curve)/.test(key)) known.set(key, value);
        return value;
      },
      moved(index) {
        if (index === reported || call.isGone()) return;
        model.set("index", (reported = index));
        model.save_changes();
      },
      download(page) {
        const href = URL.createObjectURL(new Blob([page], { type: "text/html" }));
        make("a", { href, download: "stepper.html" }).click();
      },
    }, { index: reported, inside: model.get("_opens_inside") });
    model.on("change:index", () => {
      if (model.get("index") !== reported) stepper.show((reported = model.get("index")));
    });
    return stepper.close;
  },
};
