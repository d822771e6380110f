// A widget's line to the kernel. `connect` returns `call(request)`, which promises Python's answer.
// The `.md-notice` inside `root` says when the kernel is slow, or is no longer the one that made us.
const GONE = "The kernel has restarted or stopped. Run this cell again, and the cells that it needs.";
const WAITING = "Waiting for Python, which may be running another cell. If the kernel has restarted, run this cell again.";

function connect(model, root) {
  const id = model.get("_id"), notice = root.querySelector(".md-notice"), waiting = new Map();
  const still = `.md-still-${id}`, style = document.createElement("style");
  style.textContent = `${still}, .jp-OutputArea-child:has(> * > ${still}) {display: none}`;
  root.append(style);
  root.classList.add("md-live");

  let whole;
  const say = (text) => { notice.textContent = text; };
  const isGone = () => whole?.comm_live === false;
  // anywidget hands on only a part of the model, and not whether its kernel is still there.
  model.widget_manager?.get_model(id).then((found) => { whole = found; }, () => {});
  const giveUp = () => {
    for (const caller of waiting.values()) caller.reject(new Error("")); // the notice says why
    waiting.clear();
  };
  for (const type of ["click", "keydown", "input"])
    root.addEventListener(type, () => { if (isGone()) { giveUp(); say(GONE); } }, true);

  model.on("msg:custom", ({ id, value, error, progress }) => {
    if (progress) return waiting.size && say(progress);
    const caller = waiting.get(id); // one widget can have several views
    if (!caller) return;
    waiting.delete(id);
    error ? caller.reject(new Error(error)) : caller.resolve(value);
  });

  async function patiently(answer) {
    const slow = setTimeout(() => notice.textContent || say(WAITING), 1500);
    try {
      return await answer;
    } finally {
      clearTimeout(slow);
      say(isGone() ? GONE : "");
    }
  }

  // Nobody is waiting for a `quiet` call, so it is never said to be slow.
  function call(request, quiet = false) {
    const id = Math.random(), answer = new Promise((resolve, reject) => waiting.set(id, { resolve, reject }));
    try {
      model.send({ id, request });
    } catch { // a closed line throws
      whole = { comm_live: false };
    }
    if (isGone()) giveUp();
    return quiet ? answer : patiently(answer);
  }
  return Object.assign(call, { patiently, isGone });
}
