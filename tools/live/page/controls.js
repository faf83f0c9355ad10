// The mode buttons, and the fields for set points and inputs.
"use strict";

const ABANDONED = 15000; // ms after which text that was typed, left and never sent is cleared

// Returns the function that updates the entry.
function entry(parent, channel, command) {
  const form = parent.appendChild($("entry").content.firstElementChild.cloneNode(true));
  const [field, set, back] = form.querySelectorAll("input, button");
  const subject = command == "setpoint" ? `Set point of ${channel.name}` : channel.name;
  let used = 0;
  form.querySelector("b").textContent = labelled(channel);
  field.placeholder = (channel.levels ?? channel.range).map((each) => rounded(each)).join(channel.levels ? " or " : " to ");
  field.onkeydown = ({ key }) => void (key == "Escape" && (field.value = ""));
  field.oninput = field.onblur = () => (used = performance.now());
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      const value = parseNumber(field.value);
      send({ command, channel: channel.name, value }, `${subject} to ${withUnit(value, channel)}`);
      field.value = "";
    } catch (error) {
      notice(subject)("refused", `Not done: ${error.message}.`);
      field.select();
    }
  };
  back.onclick = () => send({ command: "schedule", channel: channel.name }, `Schedule of ${channel.name}`);
  return (text, { locked, held = false, hidden = false }) => {
    write(form.querySelector("output"), text);
    const left = !form.contains(document.activeElement) && performance.now() - used > ABANDONED;
    if (locked || left) field.value = "";
    field.disabled = set.disabled = locked;
    field.hidden = set.hidden = hidden;
    back.hidden = !held;
  };
}

function controls(setup) {
  const listens = setup.modes.includes("listen");
  const modes = (listens ? [] : setup.modes).map((mode) => {
    const button = add($("modes"), "button", mode);
    button.onclick = () => send({ command: "mode", value: mode }, `Switch to ${mode}`);
    return button;
  });
  if (listens) add($("modes"), "p", "This run only listens, and never writes. Stop ends the listening, and does NOT stop the plant.");
  const setpoints = setup.outputs.map((y) => entry($("setpoints"), y, "setpoint"));
  const inputs = setup.inputs.map((u) => entry($("inputs"), u, "input"));
  const holds = setup.inputs.filter((_, i) => setup.safe?.[i] === null).map(({ name }) => name);
  if (holds.length) add($("inputs"), "p", `Stop does NOT move ${holds.join(", ")}.`);
  $("controls").hidden = false;
  return ({ mode, held, latest, end, left }) => {
    $("controls").disabled = $("stop").disabled = !!end;
    for (const button of modes) button.setAttribute("aria-pressed", !end && button.textContent == mode);
    setup.outputs.forEach((y, i) => {
      const value = latest?.[`${y.name}_setpoint`];
      const text = y.zone?.map((each) => rounded(each)).join(" to ") ?? (value == null ? "none" : rounded(value));
      setpoints[i](text, { locked: !!end, held: held.includes(y.name), hidden: !!y.zone });
    });
    const locked = !!end || mode == "automatic" || (mode == "shadow" && setup.fallback);
    setup.inputs.forEach((u, i) => {
      const value = end ? left?.[i] : latest?.[`${u.name}_applied`];
      inputs[i](value == null ? "unknown" : measured(value, u), { locked, hidden: listens });
    });
  };
}
