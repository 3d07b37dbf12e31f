// The page at /. Whatever it shows is about the text in the box and the model being served.

import { describe, element, highlighted, languageName, make, picker, request, scoreRows, summary } from "./shared.js";

const TYPING_MS = 80, WAITING_MS = 400, WATCH_MS = 3000;
const EXCERPT = 240, LEAD = 100;
let latest = 0, timers = [], served, saved = null;

const post = (path, body) => request(path, { body, key: element("key").value.trim() });

function say(message, { canRetry = false } = {}) {
  Object.assign(element("verdict"), { textContent: message, className: "verdict" });
  element("retry").hidden = !canRetry;
  element("result").hidden = true;
}

function introduce(about) {
  const names = new Intl.ListFormat("en").format(about.languages.map(languageName));
  element("languages").textContent = `The model reads ${names || "the language that it was trained on"}.`;
  element("unless").hidden = element("correct").hidden = !about.feedback;
  element("review").hidden = !about.review;
  if (about.needs_key) element("login").hidden = false;
}

function legend(about) {
  if (!about.flagging.length) return "A tick marks a threshold. This model has no harmless class, so it flags nothing.";
  if (about.exclusive) return "The chosen class is orange if it flags the text, and blue if it is the harmless one. A tick marks a threshold.";
  return "A tick marks a label's threshold. Orange labels have reached theirs, and flag the text. A label with no tick never does.";
}

function show(text, result, about) {
  const characters = Array.from(text), isLong = characters.length > EXCERPT, { spans } = result;
  const heaviest = spans.reduce((best, span) => span.weight > best.weight ? span : best, spans[0]);
  let from = isLong && heaviest ? Math.max(0, heaviest.start - LEAD) : 0;
  if (from) from += characters.slice(from, heaviest.start).indexOf(" ") + 1;
  const to = from + EXCERPT + characters.slice(from + EXCERPT, from + EXCERPT + LEAD).indexOf(" ") + 1;
  const excerpt = heaviest ? [from ? "… " : "", highlighted(characters, spans, from, to), to < characters.length ? " …" : ""] : [];

  Object.assign(element("verdict"), describe(result));
  element("why").replaceChildren(...excerpt);
  element("scores").replaceChildren(...scoreRows(result, about));
  element("legend").textContent = result.judged ? legend(about) : "That does not mean that it is harmless: let a person read it.";
  element("whole").hidden = !(isLong && heaviest);
  element("marked").replaceChildren(element("whole").hidden ? "" : highlighted(characters, spans));
  element("picker").replaceChildren(...picker(about, result, labels => correct(text, labels, about)));
  element("corrected").hidden = !result.corrected;
  element("saved").hidden = saved?.text !== text;
  if (saved) tell(saved.note);
  element("retry").hidden = true;
  Object.assign(element("result"), { hidden: false, inert: false });
}

function tell(note) {
  element("note").replaceChildren(note);
  element("undo").hidden = saved?.text !== element("comment").value;
}

/** The old verdict goes at once. Its scores fade, so that the page does not jump at each key. */
function check(delay = 0) {
  const text = element("comment").value, turn = ++latest;
  timers.forEach(clearTimeout);
  if (!text.trim()) return say("");
  Object.assign(element("verdict"), { textContent: "Checking…", className: "verdict" });
  element("retry").hidden = element("result").inert = true;
  timers = [setTimeout(say, WAITING_MS, "Waiting for the server…"), setTimeout(ask, delay)];

  async function ask() {
    let outcome;
    try {
      const [result, about] = await Promise.all([post("v1/check", { text, do_not_store: true }), request("v1/model")]);
      outcome = () => { introduce(about); show(text, result, about); };
    } catch (error) {
      const needsKey = error.status === 401;
      if (needsKey) element("login").hidden = false;
      const message = !needsKey ? error.message : element("key").value ? "That key is not valid." : "Paste an API key above.";
      outcome = () => say(message, { canRetry: !needsKey });
    }
    if (turn !== latest) return;  // a newer text is on its way
    timers.forEach(clearTimeout);
    outcome();
  }
}

async function store(work) {
  element("result").inert = true;
  try {
    await work();
    check();
  } catch (error) {
    element("result").inert = element("saved").hidden = false;
    tell(`Not saved. ${error.message}`);
  }
}

const correct = (text, labels, about) => store(async () => {
  const { undo } = await post("v1/feedback", { text, labels });
  saved = { text, undo, note: make("span", {}, "Saved as ", make("span", summary(labels, about))) };
  element("correct").open = false;
});

element("undo").onclick = () => store(async () => {
  await post("v1/feedback/undo", { undo: saved.undo });
  saved = null;
});

async function watchModel() {
  try {
    const model = document.hidden ? served : (await request("healthz")).model;
    if (model !== served) {
      introduce(await request("v1/model"));
      served = model;
      check();
    }
  } catch {
    // The next check will say that something is wrong.
  }
  setTimeout(watchModel, WATCH_MS);
}

element("comment").oninput = element("key").oninput = () => check(TYPING_MS);
element("retry").onclick = () => check();
// After Back, the browser refills the box without an input event.
addEventListener("pageshow", () => setTimeout(check));
watchModel();
