// Names, units and messages are the user's text: they go into the page through textContent only,
// and never into a plot, where Bokeh would read "$$" as mathematics.

const $ = (id) => document.getElementById(id);
const BLUE = "#1f6fc4", ORANGE = "#d9730d", GREEN = "#18935a", RED = "#c62f37";
const BLACK = "#1c2530", GREY = "#8892a0", PURPLE = "#7a4fc0";
const SILENT = 2; // s without news of the loop, after which the page says so

// Before anything that could fail.
$("stop").onclick = () => send({ command: "stop" });

async function ask(resource, options) {
  const answer = await fetch(resource, { signal: AbortSignal.timeout(5000), ...options });
  const body = await answer.json();
  if (!answer.ok) throw new Error(body.error);
  return body;
}

async function send(command) {
  try {
    await ask("command", { method: "POST", body: JSON.stringify(command) });
    $("refusal").textContent = "";
  } catch (error) {
    $("refusal").textContent = `Not done: ${error.message}`;
  }
}

function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

const labelled = ({ name, unit }) => (unit ? `${name} (${unit})` : name);
const short = (value) => (value == null ? "no value" : String(Number(value.toPrecision(4))));
const gaps = (values) => Float64Array.from(values, (each) => each ?? NaN);

// Each curve is [legend, colour, a function from a view to its x and y, glyph, dashes].
// Returns the function that redraws the panel.
function panel(title, height, curves, { range, log = false } = {}) {
  const section = add($("plots"), "section"), heading = add(section, "h2");
  section.classList.toggle("half", log);
  add(heading, "b", title);
  const plot = Bokeh.Plotting.figure({
    height, sizing_mode: "stretch_width", tools: "", toolbar_location: null, min_border_left: 52,
    x_range: [0, 1], y_axis_type: log ? "log" : "linear", outline_line_color: null,
  });
  plot.yaxis.minor_tick_line_color = plot.xaxis.minor_tick_line_color = null;
  plot.xaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%f s" });
  if (log) plot.yaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%f" });
  if (range) plot.scatter({ x: [0, 0], y: range, size: 0, line_color: null }); // always in view
  const updates = curves.map(([legend, color, pick, glyph = "line", line_dash = "solid"]) => {
    if (legend) add(heading, "span", `${line_dash == "solid" ? "━" : "╍"} ${legend}`).style.color = color;
    const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
    const style = { line_color: color, line_dash, line_width: log ? 1 : 2 };
    if (glyph == "step") style.mode = "after";
    plot[glyph]({ x: { field: "x" }, y: { field: "y" }, source, ...style });
    return (view, times) => {
      const [x, y] = pick(view, times);
      source.data = { x: gaps(x), y: gaps(y) };
    };
  });
  Bokeh.Plotting.show(plot, add(section, "div"));
  return (view, { start, end }, room) => {
    plot.x_range.setv({ start, end: log ? end : end + room });
    for (const update of updates) update(view, [start, end]);
  };
}

function plots(setup) {
  const tall = setup.outputs.length > 1 ? 190 : 280, deadline = setup.deadline * 1e3;
  const updates = [
    ...setup.outputs.map((y, i) => panel(labelled(y), tall, [
      ["set point", BLACK, (v) => [v.time, v.setpoints[i]], "step", "dashed"],
      ["measured", BLUE, (v) => [v.time, v.outputs[i]]],
      ["predicted path", GREEN, (v) => [v.ahead, v.path[i]]],
    ], y)),
    ...setup.inputs.map((u, i) => panel(labelled(u), 140, [
      ["", ORANGE, (v) => [v.time, v.inputs[i]], "step"],
    ], u)),
    ...setup.disturbances.map((d, i) => panel(labelled(d), 140, [
      ["disturbance", GREY, (v) => [v.time, v.disturbances[i]]],
    ], d)),
    panel("Prediction error (% of range)", 150, [
      ["", RED, (v) => [v.time, v.error]],
    ], { log: true, range: [0.01, 10] }),
    panel("Time (ms)", 150, [
      ["whole sample", GREY, (v) => [v.time, v.busy]],
      ["to actuator", PURPLE, (v) => [v.time, v.delay]],
      ["deadline", RED, (v, times) => [times, [deadline, deadline]], "line", "dashed"],
    ], { log: true }),
  ];
  let room = 0; // for the predicted path; it only grows, so that the axis does not jump
  return (view) => {
    const now = view.latest?.time ?? 0;
    const start = Math.max(now - setup.span, 0), end = Math.max(now, setup.span / 4);
    room = Math.max(room, (view.ahead.at(-1) ?? now) - now);
    for (const update of updates) update(view, { start, end }, room);
  };
}

function entry(parent, channel, command) {
  const form = parent.appendChild($("entry").content.firstElementChild.cloneNode(true));
  const [field, set, back] = form.querySelectorAll("input, button");
  form.querySelector("b").textContent = labelled(channel);
  form.onsubmit = (event) => {
    event.preventDefault();
    send({ command, channel: channel.name, value: field.valueAsNumber });
  };
  back.onclick = () => send({ command: "schedule", channel: channel.name });
  return { name: channel.name, field, set, back, value: form.querySelector("output") };
}

function controls(setup) {
  const modes = setup.modes.map((mode) => {
    const button = add($("modes"), "button", mode);
    button.onclick = () => send({ command: "mode", value: mode });
    return button;
  });
  const setpoints = setup.outputs.map((y) => entry($("setpoints"), y, "setpoint"));
  const inputs = setup.inputs.map((u) => entry($("inputs"), u, "input"));
  return ({ mode, held, latest, end }) => {
    for (const button of modes) button.ariaPressed = button.textContent == mode;
    for (const each of setpoints) {
      each.value.textContent = short(latest?.[`${each.name}_setpoint`]);
      each.back.hidden = !held.includes(each.name);
    }
    for (const each of inputs) {
      const left = end?.safe_confirmed ? "safe value" : "unknown";
      each.value.textContent = end ? left : short(latest?.[each.name]);
      each.field.disabled = each.set.disabled =
        mode == "automatic" || (mode == "shadow" && setup.fallback);
    }
  };
}

function banner(kind, state, detail) {
  $("banner").className = kind;
  if ($("state").textContent != state) $("state").textContent = state;
  $("detail").textContent = detail;
  document.title = `${state} · svmpc`;
}

function describe(setup, { end, mode, latest, silence, waiting, trusted, missed_deadlines }) {
  if (end) {
    const safety = end.safe_confirmed
      ? "The device confirmed its safe values."
      : "The safe values are NOT confirmed: check the plant.";
    const state = end.tripped ? `Tripped: ${end.reason}` : end.reason == "done" ? "Finished" : "Stopped";
    banner(end.tripped || !end.safe_confirmed ? "alarm" : "", state, `${end.message} · ${safety}`);
    $("controls").disabled = $("stop").disabled = true;
  } else if (!latest) {
    banner("", "Starting", "Waiting for the first sample.");
  } else if (silence > SILENT + setup.period) {
    banner("alarm", "No news", `The loop has been silent for ${silence.toFixed(0)} s.`);
  } else {
    const parts = setup.outputs.map((y) => `${y.name} ${short(latest[y.name])} ${y.unit}`);
    if (waiting) parts.push("a command waits for the next sample");
    const status = [mode, "control"].includes(latest.status) ? "" : `: ${latest.status}`;
    banner(mode, mode[0].toUpperCase() + mode.slice(1) + status, parts.join(" · "));
  }
  const facts = {
    Time: latest && `${latest.time.toFixed(1)}${setup.duration ? ` of ${setup.duration}` : ""} s`,
    Period: `${short(setup.period * 1e3)} ms`,
    "Missed deadlines": missed_deadlines,
    Model: trusted == null ? null : trusted ? "trusted" : "not yet trusted",
    Confidence: latest?.confidence?.toFixed(2),
    Diagnosis: latest?.diagnosis || null,
    "Model size": trusted == null ? null : latest?.model_size,
  };
  $("facts").replaceChildren();
  for (const [name, value] of Object.entries(facts).filter(([, value]) => value != null)) {
    add($("facts"), "dt", name);
    add($("facts"), "dd", value);
  }
}

const setup = await ask("setup");
$("title").textContent = setup.title;
const draw = plots(setup), show = controls(setup);
for (let view = null; !view?.end; ) {
  try {
    view = await ask(view ? "view?wait" : "view");
  } catch {
    banner("alarm", "No connection", "The run may still be going on. Ctrl-C in its terminal stops it.");
    await new Promise((resolve) => setTimeout(resolve, 1000));
    continue;
  }
  describe(setup, view);
  show(view);
  if (!document.hidden || view.end) draw(view);
}
