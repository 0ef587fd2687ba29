// The open questions. The page is an approver for as long as it reads their stream.
import {explain, get, pause, poll, request} from "./api.js";
import {address, arrange, button, card, el, fill, heading, part, toast} from "./dom.js";
import {authority, duration} from "./format.js";
import {recordTable} from "./records.js";

// A click or a key sooner than this after a question has come or moved was meant for another.
const readingTime = 600;

const choices = [
  {key: "o", label: "Once", answer: "once", said: "Allowed once", hint: "Let only this request through"},
  {key: "s", label: "Session", answer: "session", said: "Allowed for the session",
    hint: "Allow it until the session ends"},
  {key: "r", label: "Read-only", answer: "session", said: "Allowed GET and HEAD for the session",
    hint: "Allow GET and HEAD until the session ends", readOnly: true},
  {key: "a", label: "Always", answer: "always", said: "Allowed for the session only",
    hint: "Allow it, and save the rule for later sessions"},
  {key: "*", label: "Wildcard", answer: "session", said: "Allowed for the session",
    hint: "Allow its sibling hosts too, until the session ends", siblings: true},
  {key: "A", label: "Always wildcard", answer: "always", said: "Allowed for the session only",
    hint: "Allow its sibling hosts too, and save the rule for later sessions", siblings: true},
  {key: "d", label: "Deny", answer: "deny", said: "Denied", hint: "Refuse it until the session ends"},
];

/** @type {Question[]} */
let open = [];
const changes = new EventTarget();

/** @param {Question[] | string} news the open questions, or why they are not known */
function take(news) {
  const connected = typeof news !== "string";
  open = connected ? news : [];
  fill(part("#question-count"), open.length > 0 && String(open.length));
  part("#presence").className = connected ? "allowed" : "evasion";
  fill(part("#presence"), connected ? "You are an approver" : `Not an approver: ${news}`);
  document.title = open.length > 0 ? `(${open.length}) Postern` : "Postern";
  changes.dispatchEvent(new Event("change"));
}

/** @param {(news: Question[] | string) => void} publish */
async function readStream(publish) {
  const reply = await request("questions", {}, {});
  if (!reply.body) return;
  const reader = reply.body.getReader();
  const decoder = new TextDecoder();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + decoder.decode(piece.value, {stream: true})).split("\n");
    rest = lines.pop() || "";
    for (const line of lines) publish(JSON.parse(line));
  }
}

// One tab reads for all, since a browser opens only six connections to a host.
export function followQuestions() {
  const tabs = new BroadcastChannel("questions");
  /** @type {Question[] | string | null} */
  let latest = null;
  /** @param {Question[] | string} news */
  function publish(news) {
    latest = news;
    take(news);
    tabs.postMessage(news);
  }
  tabs.addEventListener("message", ({data}) => {
    if (data !== null) take(data);
    else if (latest !== null) tabs.postMessage(latest);
  });
  tabs.postMessage(null);
  navigator.locks.request("questions", async () => {
    for (;;) {
      const lost = () => typeof latest === "string" || publish("the console is gone");
      await readStream(publish).then(lost, lost);
      await pause(1000);
    }
  });
}

/**
 * @param {Question} question
 * @param {typeof choices[number]} choice
 */
async function answer(question, choice) {
  try {
    const body = JSON.stringify({answer: choice.answer, read_only: Boolean(choice.readOnly),
      siblings: Boolean(choice.siblings), key: question.key});
    const reply = await request("answer", {id: question.id}, {method: "POST", body});
    const said = (await reply.json()).saved_rule ? "Allowed, and saved" : choice.said;
    toast(`${said}: ${choice.siblings ? question.siblings : authority(question.host, question.port)}`);
  } catch (error) {
    toast(explain(error));
  }
}

/** @param {Question} question */
function questionCard(question) {
  const offered = choices.filter((choice) => (!choice.readOnly || question.takes_read_only) &&
    (!choice.siblings || question.siblings) && (choice.answer !== "always" || !question.ask_rule));
  const buttons = offered.map((choice) => {
    const element = button(choice.answer, () => answer(question, choice),
      choice.label, el("kbd", "", choice.key));
    element.title = choice.hint;
    element.dataset.choice = choice.key;
    return element;
  });
  const controls = el("fieldset", "buttons", ...buttons);
  const position = el("span", "");
  const expires = Date.parse(question.expires);
  const element = el("article", {class: "question", tabindex: "0", "data-item": "question"},
    el("div", "asks",
      el("p", "quiet", el("a", {href: address("sessions", {id: question.session_id})}, question.session),
        " asks", ...question.program ? [" for ", el("code", "program", question.program)] : [], " · ",
        el("span", {"data-until": String(expires)}, duration(expires - Date.now())), " left", position),
      el("h3", "", el("span", "method", question.method || "CONNECT"),
        el("span", "host", authority(question.host, question.port)), el("span", "quiet", question.path)),
      question.actions && el("p", "", "It would: ", el("code", "", question.actions)),
      question.stated_reason && el("p", "", "The sandbox claims: ", el("q", "", question.stated_reason)),
      el("p", "quiet", "A yes adds ", el("code", "", question.rule),
        ...question.ask_rule ? [" under the ask rule ", el("code", "", question.ask_rule)] : [],
        ...question.siblings ? [", or as a wildcard ", el("code", "", question.siblings)] : [])),
    controls);
  element.addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || controls.disabled) return;
    const choice = offered.find(({key}) => key === event.key);
    if (choice) answer(question, choice);
  });
  let place = -1;
  let timer = 0;
  /** @param {number} at */
  function moveTo(at) {
    fill(position, open.length > 1 && ` · ${at + 1} of ${open.length}`);
    if (at === place) return;
    place = at;
    controls.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(() => { controls.disabled = false; }, readingTime);
  }
  return {element, moveTo};
}

/**
 * @param {AbortSignal} signal
 * @param {HTMLElement} [whenNone]
 */
export function questionList(signal, whenNone) {
  const list = el("div", "questions");
  /** @type {Map<string, ReturnType<typeof questionCard>>} */
  let cards = new Map();
  function show() {
    cards = new Map(open.map((question) => [question.id, cards.get(question.id) || questionCard(question)]));
    const shown = [...cards.values()];
    shown.forEach((each, at) => each.moveTo(at));
    arrange(list, shown.length === 0 && whenNone ? [whenNone] : shown.map((each) => each.element));
  }
  changes.addEventListener("change", show, {signal});
  show();
  return list;
}

/** @param {Visit} visit */
export function questionsView({about, signal}) {
  const history = recordTable("No question has been asked.", ["time", "verdict", "session", "subject"]);
  poll(signal, 1500, async () => {
    /** @type {RowPage} */
    const page = await get("records", {event: "prompt"}, signal);
    history.show(page.rows);
  });
  const none = el("p", "card empty", about.live
    ? "Nothing is waiting. While this page is open, a request that needs an answer is held here."
    : "This console only reads a log, so there is nothing to answer.");
  return [
    heading("Questions", "Nothing leaves the sandbox for a held request until you answer."),
    questionList(signal, none),
    card("Asked and answered", null, history.element),
  ];
}
