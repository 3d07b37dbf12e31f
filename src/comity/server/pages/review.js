// The review page. One action runs at a time, and the screen moves on only when the server has stored it.

import { describe, element, highlighted, languageName, make, picker, randomId, request, scoreRows, summary } from "./shared.js";

const SHORT_TEXT = 200, RECENT = 3;
const DIM_MS = 400, EMPTY_POLL_MS = 4000, TRAINING_POLL_MS = 1000, SLOW_MS = 120_000;
const VIEWS = { queue: () => next({ wanted: item?.id }), decisions: listDecisions, model: () => learn("learning") };

// A browser may refuse storage. The page then works all the same, and forgets on reloading.
function setting(kind, name, value) {
  try {
    if (value !== undefined) window[kind].setItem(`comity-${name}`, value);
    return window[kind].getItem(`comity-${name}`);
  } catch {
    return value ?? null;
  }
}

const moderator = setting("sessionStorage", "moderator") ?? setting("sessionStorage", "moderator", randomId());
let key = setting("sessionStorage", "key"), order = setting("localStorage", "order") ?? "worst";
let view = "queue", item = null, served = null, isBusy = false, poll, nextView;
const done = [];  // what Undo takes back: decisions, which have a token, and skips

const post = (route, body = {}, options = {}) => request(`v1/review/${route}`, { body, key, ...options });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function press(group, value) {
  for (const button of element(group).children) button.ariaPressed = button.value === value;
}

function open(name) {
  for (const id of ["login", ...Object.keys(VIEWS)]) element(id).hidden = id !== name;
  element("tabs").hidden = element("blur").hidden = name === "login";
  if (name === "login") element("key").focus();
  else press("tabs", view = name);
}

/** Run the steps in order. If one fails, say why and offer to go on from there. */
async function act(...steps) {
  if (isBusy) return;
  clearTimeout(poll);
  document.body.ariaBusy = isBusy = true;
  const dimming = setTimeout(() => document.body.classList.add("slow"), DIM_MS);
  try {
    for (; steps.length; steps.shift()) await steps[0]();
    element("problem").hidden = true;
  } catch (error) {
    const isFinal = error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status);
    element("problem-text").textContent = error.status === 401 ? "That review key is not valid." : error.message;
    Object.assign(element("retry"), {
      hidden: error.status === 401,
      textContent: isFinal ? "Refresh" : "Try again",
      onclick: () => isFinal ? act(VIEWS[view]) : act(...steps),
    });
    element("problem").hidden = false;
    if (error.status === 401) open("login");
  } finally {
    clearTimeout(dimming);
    document.body.classList.remove("slow");
    document.body.ariaBusy = isBusy = false;
    if (nextView) visit(nextView);
  }
}

/** Unlike a decision, which would fall on a text not yet seen, this can wait for its turn. */
function visit(name) {
  nextView = isBusy && name;
  act(() => open(name), VIEWS[name]);
}

// The queue

async function next(wishes = {}) {
  let answer;
  try {
    answer = await post("next", { moderator, order, ...wishes });
  } finally {
    showItem(answer);  // on failure too, or a text that is decided would stay under the next key press
  }
}

function showItem({ item: given = null, waiting, about } = {}) {
  item = given;
  press("orders", order);
  element("item").hidden = element("skip").disabled = !item;
  element("empty").hidden = Boolean(item) || !about;
  element("picker").replaceChildren(...(item ? picker(about, item, labels => decide(labels, about)) : []));
  if (!about) return;
  element("waiting").textContent = `${waiting.toLocaleString("en")} waiting`;
  if (!item) return showEmpty(waiting);

  const characters = Array.from(item.text), { start, end } = item.passage ?? { start: 0, end: characters.length };
  const part = (from, to) => highlighted(characters, item.spans, from, to), around = (from, to) => make("span", { className: "around" }, part(from, to));
  // The signs at a passage's edges belong with it.
  const before = characters.slice(0, start).join(""), after = characters.slice(end).join("");
  const isAlone = !/[\p{L}\p{N}]/u.test(before + after);
  const whole = isAlone ? [part(0)] : [around(0, start), part(start, end), around(end)];
  const leads = !isAlone && (characters.length > SHORT_TEXT || before.split("\n").length > 2);
  element("passage").replaceChildren(...(leads ? [part(start, end)] : whole));
  element("whole").replaceChildren(...(leads ? whole : []));
  element("rest").hidden = !leads;
  Object.assign(element("reading"), { className: "", scrollTop: 0, lang: item.language ?? "" });
  Object.assign(element("verdict"), describe(item));
  const facts = [item.is_random && "Drawn at random", item.language && languageName(item.language), item.origin ?? "Live traffic"];
  element("origin").textContent = facts.filter(Boolean).join(" · ");
  element("scores").replaceChildren(...scoreRows(item, about));
}

function showEmpty(waiting) {
  element("empty-title").textContent = waiting ? "Nothing more for you" : "All done";
  element("empty-text").textContent = waiting
    ? `That leaves ${counted(waiting, "text")}, which you skipped or another moderator has open.`
    : "The queue is empty. New texts will appear here by themselves.";
  element("unskip").hidden = !waiting;
  poll = setTimeout(act, EMPTY_POLL_MS, next);
}

/** Add to what Undo takes back; with no step, drop the last. */
function remember(step) {
  step ? done.push({ ...step, text: step.text.slice(0, SHORT_TEXT) }) : done.pop();
  element("undo").disabled = !done.length;
  element("recent").replaceChildren(...done.slice(-RECENT).reverse().map(({ outcome, text }) =>
    make("li", {}, make("span", outcome), make("span", { className: "written" }, text))));
}

function decide(labels, about) {
  const { id, text } = item, request_id = randomId();  // an answer may be lost, and the decision sent again
  act(async () => {
    const { undo } = await post("decide", { text, labels, request_id });
    remember({ id, text, undo, outcome: summary(labels, about) });
  }, next);
}

function skip() {
  const { id, text } = item;
  act(() => next({ skip: id }), () => remember({ id, text, outcome: { textContent: "Skipped", className: "verdict" } }));
}

async function takeBack(undo) {
  await post("undo", { undo }).catch(error => { if (error.status !== 404) throw error; });  // 404: undone already
}

function undoLast() {
  const { id, undo } = done.at(-1);
  act(async () => {
    if (undo) await takeBack(undo);
    remember(null);
  }, () => next({ wanted: id }));
}

// Decisions

async function listDecisions() {
  const { decisions, count, about } = await post("decisions");
  element("decided").textContent = count ? `${counted(count, "text")} labelled${count > decisions.length ? ". The latest decisions:" : ""}` : "No decisions yet.";
  element("exports").hidden = !count;
  element("history").replaceChildren(...decisions.map(({ text, labels, undo, made }) => make("li", {},
    make("span", { className: "soft" }, make("span", summary(labels, about)), ` · ${new Date(made).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`),
    make("span", { className: "written", onclick: event => event.currentTarget.parentNode.classList.toggle("revealed") }, text),
    make("button", { className: "quiet", onclick: () => act(() => takeBack(undo), listDecisions) }, "Undo"))));
}

async function download(format) {
  const href = URL.createObjectURL(await post("export", { format }, { read: "blob", patience: SLOW_MS }));
  make("a", { href, download: `decisions.${format}` }).click();
  setTimeout(URL.revokeObjectURL, SLOW_MS, href);
}

// The model

async function learn(route, body, note = "") {
  const { run, count, model, file, can_roll_back } = await post(route, body, { patience: route === "learning" ? undefined : SLOW_MS });
  const isRunning = run.state === "running";
  served = model;
  Object.assign(element("retrain"), { textContent: count ? `Retrain on ${counted(count, "label")}` : "Retrain", disabled: isRunning || !count });
  element("progress").textContent = note || (isRunning ? "Learning… You can go on reviewing." : count ? "" : "Decide on some texts first.");
  element("outcome").hidden = !["done", "failed"].includes(run.state);
  element("outcome-title").textContent = run.error ? "It could not be retrained" : run.is_worse ? "The new model is worse, so it cannot be applied" : "The new model is ready";
  element("sentences").replaceChildren(...(run.sentences ?? [run.error]).map(sentence => make("li", {}, sentence)));
  element("apply").hidden = run.state !== "done" || run.is_worse;
  element("previous").hidden = !can_roll_back;
  element("file").textContent = file;
  if (isRunning) poll = setTimeout(act, TRAINING_POLL_MS, VIEWS.model);
}

// Keys and clicks

function blur(isOn) {
  element("blur").ariaPressed = document.body.classList.toggle("blurred", isOn);
  setting("localStorage", "blur", isOn ? "on" : "");
}

function signIn(given) {
  key = setting("sessionStorage", "key", given.trim());
  visit(view);
}

function start() {
  const given = new URLSearchParams(location.hash.slice(1)).get("key");
  if (given) history.replaceState(null, "", location.pathname);
  if (given ?? key) signIn(given ?? key);
  else open("login");
}

addEventListener("keydown", event => {
  const isUndoChord = (event.ctrlKey || event.metaKey) && event.code === "KeyZ";
  // A key that is held down must not decide texts that nobody has read.
  if (event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && !isUndoChord) || !element("login").hidden) return;
  // On a keyboard of another script, or one with digits under Shift, a key goes by its place.
  const name = /^([a-z\d]|arrow\w+)$/i.test(event.key) ? event.key.toLowerCase() : event.code.replace(/^(Key|Digit)/, "").toLowerCase();
  const isPeek = name === "space" && view === "queue" && document.body.classList.contains("blurred") && !event.target.matches("button");
  const target = isPeek ? element("reading") : [...document.querySelectorAll("[data-keys]")]
    .find(button => button.dataset.keys.split(" ").includes(name) && button.offsetParent);
  if (!(name && target)) return;
  event.preventDefault();
  target.click();
});
// After a click, Space should show the text, not press that button again.
addEventListener("click", event => event.detail && event.target.closest("button")?.blur());
addEventListener("hashchange", start);

element("login").onsubmit = event => { event.preventDefault(); signIn(element("key").value); };
element("tabs").onclick = ({ target }) => target.value && visit(target.value);
element("orders").onclick = ({ target }) => target.value && act(() => order = setting("localStorage", "order", target.value), next);
element("exports").onclick = ({ target }) => target.value && act(() => download(target.value));
element("reading").onclick = () => element("reading").classList.toggle("revealed");
element("blur").onclick = () => blur(!document.body.classList.contains("blurred"));
element("undo").onclick = undoLast;
element("skip").onclick = skip;
element("unskip").onclick = () => act(() => next({ forget_skips: true }));
element("retrain").onclick = () => act(() => learn("retrain"));
element("apply").onclick = () => act(() => learn("apply", { model: served }, "The new model is in use."));
element("rollback").onclick = () => act(() => learn("rollback", { model: served }, "The previous model is in use again."));

blur(Boolean(setting("localStorage", "blur")));
start();
