// What the page says in words: the banner, the model's readiness, the facts, and the end.
"use strict";

const SILENT = 2; // s without news of the loop, after which the page says so
const TROUBLES = {
  probing: "probing",
  unreachable: "set point out of reach",
  plan: "no new plan",
  hold: "no command",
};
const NEXT_STEPS = {
  limit: "Find what drove the reading there, and let the plant come back. Then keep the set point further from the limit, or add soft_limits or max_rate.",
  readings: "Check the sensor and its wiring.",
  link: "Check the cable or the network, and that the device has power.",
  controller: "See the diagnosis in report.png. A PID's gains in the scenario give the controller a fallback.",
  "no-response": "Check that the sensor is in place and the actuator connected. If the plant is only slow, raise safety.no_response.",
  deadline: "Lengthen the period, or free the computer of other work. svmpc latency measures what it can keep up.",
  watchdog: "The device heard nothing for too long. Check the link and the computer's load, or lengthen device.watchdog.",
  reset: "The device restarted. Check its power supply.",
  guard: "Find what ended the run's second process, such as a lack of memory.",
  diverged: "Check the simulation's equations and its step.",
  plant: "Check the FMU's messages in the terminal.",
  busy: "End the other program that has the device.",
  protocol: "Check that the device and its firmware are those that the scenario names.",
  exception: "The terminal has the traceback.",
  killed: "See in the terminal whether the guard stopped the device, and find what ended the process.",
};

function banner(kind, state, detail) {
  $("banner").className = kind;
  write($("state"), state);
  write($("detail"), detail);
  $("banner").firstElementChild.title = `${state}\n${detail}`; // in case they are cut short
  document.title = `${state} · svmpc`;
}

function disconnected(view) {
  const seen = view?.latest ? ` All below is from ${view.latest.time.toFixed(1)} s.` : "";
  const kept = view?.folder ? ` If it has ended, see ${view.folder}.` : "";
  banner("alarm", "No connection", `The run may still be going on: Ctrl-C in its terminal stops it.${seen}${kept}`);
}

// What keeps automatic mode from being good control, if anything does.
function trouble({ latest: { status }, trusted }) {
  if (Object.hasOwn(TROUBLES, status)) return TROUBLES[status];
  if (trusted != null && status == "pid") return "the PID drives";
  return trusted === false ? "model not trusted" : null;
}

function running(setup, view) {
  const { mode, latest, silence, trusted } = view;
  if (view.stopping) return banner("", "Stopping", "Waiting for the run to end.");
  if (!latest) return banner("", "Starting", "Waiting for the first sample.");
  if (silence > SILENT + setup.period) {
    return banner("alarm", "No news", `The loop has been silent for ${silence.toFixed(0)} s.`);
  }
  const parts = setup.outputs.map((y) => `${y.name} ${withUnit(measured(latest[y.name], y), y)}`);
  const wrong = mode == "automatic" && trouble(view);
  const watches = trusted != null && ["listen", "shadow"].includes(mode);
  const status = [mode, "control"].includes(latest.status) || mode == "listen" ? "" : latest.status;
  const remark = wrong || (watches ? `model ${trusted ? "ready" : "not ready"}` : status);
  if ((wrong || watches) && view.diagnosis) parts.push(view.diagnosis);
  banner(wrong ? "warning" : mode, capital(mode) + (remark && `: ${remark}`), parts.join(" · "));
}

function ended(setup, { end, left, folder }) {
  const untouched = !setup.safe || end.reason == "busy", unsafe = !untouched && !end.safe_confirmed;
  const holds = setup.safe?.map((each) => each == null); // those inputs have no safe value
  let safety = `The device confirmed ${holds?.every(Boolean) ? "the stop" : "its safe values"}.`;
  if (unsafe) safety = "The safe values are NOT confirmed: check the plant.";
  if (untouched) safety = "Nothing was written to the device.";
  const state = end.tripped ? `Tripped: ${end.reason}` : end.reason == "done" ? "Finished" : "Stopped";
  const kind = end.tripped || unsafe ? "alarm" : "";
  banner(kind, state, `${safety} Cause: ${end.message}`);

  const inputs = untouched ? [] : setup.inputs.map((u, i) => {
    if (!holds[i]) return `${u.name} ${unsafe ? "should be" : "is"} at ${withUnit(rounded(setup.safe[i]), u)}.`;
    const where = left?.[i] == null ? "" : `, at ${withUnit(measured(left[i], u), u)}`;
    return `${u.name} ${unsafe ? "should be" : "is"} left where it was${where}.`;
  });
  const steps = [
    unsafe && "Make the plant safe by hand, now.",
    end.tripped && !untouched && holds.includes(true) && "What was left where it was still acts: see that something takes over.",
    end.tripped && (NEXT_STEPS[end.reason] ?? "See the terminal."),
    end.tripped && "Nothing restarts by itself.",
  ];
  $("ending").className = kind;
  $("ending").hidden = false;
  $("ending").replaceChildren();
  list(add($("ending"), "dl"), {
    Cause: end.message,
    Inputs: [safety, ...inputs].join("\n"),
    "Next step": steps.filter(Boolean).join(" ") || null,
    Folder: folder ?? "None: this run keeps no files.",
  });
}

function list(parent, facts) {
  parent.replaceChildren();
  for (const [name, value] of Object.entries(facts).filter(([, value]) => value != null)) {
    add(parent, "dt", name);
    add(parent, "dd", value);
  }
}

function readiness({ trusted, confidence, diagnosis }) {
  $("readiness").hidden = trusted == null && confidence == null && !diagnosis;
  $("readiness").className = trusted ? "ready" : "";
  write($("ready"), trusted == null ? "" : trusted ? "Model ready" : "Model not ready");
  write($("confidence"), confidence == null ? "" : `confidence ${confidence.toFixed(2)}`);
  write($("diagnosis"), diagnosis ?? "");
  $("meter").value = confidence ?? 0;
}

function describe(setup, view) {
  const { latest } = view;
  (view.end ? ended : running)(setup, view);
  readiness(view);
  list($("facts"), {
    Time: latest && `${latest.time.toFixed(1)}${setup.duration ? ` of ${setup.duration}` : ""} s`,
    Period: setup.period < 1 ? `${rounded(setup.period * 1e3)} ms` : `${rounded(setup.period)} s`,
    "Missed deadlines": view.missed_deadlines,
    "Model size": view.trusted == null ? null : latest?.model_size,
  });
}
