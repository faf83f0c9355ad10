// Sends the operator's commands, and says of each whether it acted.
// This runs before the body is parsed, so that Stop works from the first paint.
"use strict";

const TIMEOUT = 4000, RETRY = 500, DONE_SHOWN = 6000; // ms
const views = new EventTarget(); // has a "view" event whenever a new one has arrived
let view = null, stopPressed = false;

document.addEventListener("click", ({ target }) => target.id == "stop" && stopRun());

// A refusal is an answer too. Throws if this run's server gave none.
async function ask(resource, options) {
  const answer = await fetch(resource, { signal: AbortSignal.timeout(TIMEOUT), ...options });
  if (!answer.ok && answer.status != 400) throw new Error(answer.statusText);
  return answer.json();
}

// With `keepalive`, the request survives a reload.
const post = (resource, order) =>
  ask(resource, { method: "POST", body: JSON.stringify(order), keepalive: true });

async function insist(attempt, failed = () => {}) {
  for (;;) {
    try {
      return await attempt();
    } catch {
      failed();
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }
}

async function viewWhere(fits) {
  while (!view || !fits(view)) await new Promise((got) => views.addEventListener("view", got, { once: true }));
  return view;
}

// A line at the foot of the window. It is no dialog, since that would block Stop.
// Returns the function that rewrites it, given its kind, its text, and buttons by name.
function notice(subject) {
  for (const old of $("notices").querySelectorAll(".done, .refused, .question")) old.remove();
  const line = add($("notices"), "p");
  return (kind, text, buttons = kind == "refused" ? { Close() {} } : {}) => {
    line.className = kind;
    line.replaceChildren();
    add(line, "span", ` ${text}`).prepend(add(line, "b", `${subject}:`));
    for (const [name, act] of Object.entries(buttons)) {
      add(line, "button", name).onclick = () => (line.remove(), act());
    }
    if (kind == "question") line.querySelector("button").focus(); // a second Enter cancels
    if (kind == "done") setTimeout(() => line.remove(), DONE_SHOWN);
    return line;
  };
}

async function stopRun() {
  if (stopPressed) return;
  stopPressed = true;
  const say = notice("Stop"), line = say("waiting", "Sending.");
  viewWhere((view) => view.end).then(() => line.remove());
  await insist(
    () => view?.end || post("command", { command: "stop" }),
    () => say("unknown", "No answer: the run may NOT have stopped. Still trying. Use Ctrl-C in its terminal, or the emergency stop."),
  );
  say("waiting", "Received. Waiting for the run to end.");
}

// Unlike Stop, this is never sent again: it could act long after the operator meant it to.
async function send(order, subject, confirmed = false) {
  const say = notice(subject), ticket = crypto.getRandomValues(new Uint32Array(3)).join("-");
  say("waiting", "Sending.");
  const answer = await post(`command?ticket=${ticket}${confirmed ? "" : "&ask"}`, order).catch(() => {
    say("unknown", "No answer: it is not yet known whether this acted. Finding out.");
    return insist(() => post(`withdraw?ticket=${ticket}`));
  });
  if (answer.error) return say("refused", `Not done: ${answer.error}.`);
  if (answer.question) {
    const buttons = { Cancel() {}, "Do it anyway": () => send(order, subject, true) };
    const line = say("question", `Not done yet. ${answer.question}`, buttons);
    return viewWhere((view) => view.end || !line.isConnected).then(() => line.remove());
  }
  say("waiting", "Waiting for the next sample.");
  const { taken, ignored, end } = await viewWhere((view) => view.end || view.taken >= answer.number);
  if (ignored.includes(answer.number)) say("refused", "Not done: the controller took over first.");
  else if (taken >= answer.number) say("done", "Done.");
  else if (end.reason == "killed") say("refused", "The run died, and it is not known whether this acted.");
  else say("refused", "Not done: the run ended first.");
}
