// The host of a saved page: every answer is in a gzipped table, as base64.
const packed = Uint8Array.from(atob(document.getElementById("answers").textContent), (c) => c.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const answers = await new Response(unpacked).json();
const bare = (text) => text.replace(/[\s()[\]]/g, "").replace(/,$/, "");

mount(document.querySelector(".md-stepper"), {
  ask(key) {
    if (key in answers) return answers[key];
    throw new Error("A saved page does not hold that. Run md.step in a notebook to see it.");
  },
  check(text, { accepted: { numbers: wanted, tolerance, answer }, hint }) {
    const given = (text.replaceAll("−", "-").match(/-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?/gi) ?? []).map(Number);
    const isRight = wanted
      ? given.length === wanted.length && given.every((x, i) => Math.abs(x - wanted[i]) <= tolerance)
      : text.trim() !== "" && bare(text) === bare(answer);
    return [isRight, isRight ? `Right: ${answer}.` : `Not yet. ${hint}`];
  },
  moved() {},
}, Number(document.body.dataset.index));
