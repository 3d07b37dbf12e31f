// What both pages use. Text from users or from a model only ever becomes text nodes.

const PATIENCE_MS = 8000;
const LANGUAGES = new Intl.DisplayNames(["en"], { type: "language" });

export const element = id => document.getElementById(id);
export const spaced = label => String(label).replaceAll("_", " ");
export const randomId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
export const languageName = code => LANGUAGES.of(code);

export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/** A GET, or a POST if there is a `body`. Throws an Error fit to show, with the `status` if there was an answer. */
export async function request(path, { body, key, read = "json", patience = PATIENCE_MS } = {}) {
  if (key && !/^[ -~]+$/.test(key)) throw Object.assign(new Error("That is not a valid key."), { status: 401 });
  const options = { headers: key ? { Authorization: `Bearer ${key}` } : {}, cache: "no-store", signal: AbortSignal.timeout(patience) };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) }).headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(path, options);
    if (response.ok) return await response[read]();
  } catch {
    throw new Error("The server does not answer.");
  }
  const { error } = await response.json().catch(() => ({}));  // a proxy's errors are not JSON
  throw Object.assign(new Error(error ?? `The server failed, with status ${response.status}.`), { status: response.status });
}

export function describe(result) {
  if (!result.judged) return { textContent: "Not judged: the model cannot read this language", className: "verdict" };
  const name = [result.prediction].flat().map(spaced).join(", ");
  if (result.flagged === null) return { textContent: `Predicted: ${name}`, className: "verdict" };
  if (result.flagged) return { textContent: `Flagged: ${name}`, className: "verdict flagged" };
  return { textContent: "Not flagged", className: "verdict clean" };
}

/** A range of a text with its spans marked. Offsets count code points, so `characters` is `Array.from(text)`. */
export function highlighted(characters, spans, from = 0, to = characters.length) {
  const pieces = [], cut = (start, end) => characters.slice(start, end).join("");
  let done = from;
  for (const span of spans) {
    const start = Math.max(span.start, done), end = Math.min(span.end, to);
    if (start >= end) continue;
    pieces.push(cut(done, start), make("mark", {}, cut(start, end)));
    done = end;
  }
  return make("span", {}, pieces, cut(done, to));
}

/** "harm" for a label that flags this text, "calm" for the harmless class if it was chosen. */
function toneOf(label, result, about, threshold) {
  const flags = about.flagging.includes(label);
  if (!about.exclusive) return flags && result.flagged && result.scores[label] >= (threshold ?? 0.5) - 1e-7 ? "harm" : "";
  if (about.label_values[about.labels.indexOf(label)] !== result.prediction) return "";
  return flags ? "harm" : label === about.harmless ? "calm" : "";
}

export function scoreRows(result, about) {
  const thresholds = about.language_thresholds[result.language] ?? about.thresholds;
  return Object.entries(result.scores).filter(([, score]) => score !== null).map(([label, score]) => {
    const threshold = about.exclusive ? thresholds[label] : about.flagging.includes(label) ? thresholds[label] ?? 0.5 : undefined;
    const fill = make("div", { className: "fill" }), tick = threshold !== undefined && make("div", { className: "tick" });
    fill.style.width = `${100 * score}%`;
    if (tick) tick.style.left = `${100 * threshold}%`;
    const title = tick ? `Threshold ${threshold.toFixed(2)}` : "No threshold";
    return make("div", { className: `score ${toneOf(label, result, about, threshold)}`, title },
      make("span", {}, spaced(label)),
      make("div", { className: "track", role: "img", ariaLabel: title }, fill, tick),
      make("data", { value: score }, score.toFixed(2)));
  });
}

/** A stored decision in a word or two, and its tone. */
export function summary(labels, about) {
  const given = Object.keys(labels).filter(label => labels[label] >= 0.5);
  if (about.exclusive) {
    const tone = given[0] === about.harmless ? "clean" : about.harmless ? "flagged" : "";
    return { textContent: given.map(spaced).join(", "), className: `verdict ${tone}` };
  }
  if (!given.some(label => about.flagging.includes(label))) {
    const isFine = (about.main_label ? [about.main_label] : about.labels).every(label => label in labels);
    const parts = Object.keys(labels).map(label => `${given.includes(label) ? "" : "not "}${spaced(label)}`);
    return isFine ? { textContent: "Fine", className: "verdict clean" } : { textContent: parts.join(", "), className: "verdict" };
  }
  const finer = given.filter(label => label !== about.main_label).map(spaced).join(", ");
  return { textContent: finer ? `Harmful: ${finer}` : "Harmful", className: "verdict flagged" };
}

/** Buttons for any model's labels, each with its `data-keys`. `decide` gets the `labels` of /v1/feedback. */
export function picker(about, result, decide) {
  const button = (text, keys, properties) => {
    const node = make("button", { type: "button", ...properties }, text, keys[0] && make("kbd", { ariaHidden: "true" }, keys[0].toUpperCase()));
    node.dataset.keys = keys.join(" ");
    return node;
  };
  const digit = place => place < 9 ? [String(place + 1)] : [];
  const FINE = ["f", "arrowleft"], HARMFUL = ["h", "arrowright"];

  if (about.exclusive) {
    const others = about.labels.filter(label => label !== about.harmless);
    const choice = (label, keys, className) => button(spaced(label), keys, { className, onclick: () => decide({ [label]: 1 }) });
    const keysOf = place => others.length === 1 ? HARMFUL : digit(place);
    return [make("div", { className: "choices" },
      about.harmless !== null && choice(about.harmless, FINE, "calm"),
      others.map((label, place) => choice(label, keysOf(place), about.harmless === null ? "" : "harm")))];
  }

  // With a main label the others refine it, and stay unknown unless ticked. Without one, each is a yes or a no.
  const main = about.main_label ?? (about.labels.length === 1 ? about.labels[0] : null);
  const finer = about.labels.filter(label => label !== main), none = Object.fromEntries((main ? [main] : finer).map(label => [label, 0]));
  const ticked = new Set(main ? [] : result.prediction ?? []);
  const harmful = button("Harmful", HARMFUL, {
    className: "harm",
    onclick: () => decide({ ...none, ...Object.fromEntries([main ?? [], ...ticked].flat().map(label => [label, 1])) }),
  });
  const toggles = finer.map((label, place) => button(spaced(label), digit(place), {
    onclick: () => { ticked.delete(label) || ticked.add(label); update(); },
  }));
  function update() {
    toggles.forEach((toggle, place) => toggle.ariaPressed = ticked.has(finer[place]));
    harmful.disabled = !main && !ticked.size;
    harmful.title = harmful.disabled ? "Tick a label first" : "";
  }
  update();
  return [
    make("div", { className: "finer row", role: "group", ariaLabel: "Kind of harm", hidden: !finer.length }, make("span", { className: "soft" }, "Kind"), toggles),
    make("div", { className: "choices" }, button("Fine", FINE, { className: "calm", onclick: () => decide(none) }), harmful),
  ];
}
