// The plots against time, and their zoom.
"use strict";

const BLUE = "#1f6fc4", ORANGE = "#c2620a", GREEN = "#18935a", RED = "#c62f37";
const BLACK = "#1c2530", GREY = "#707b8a", PURPLE = "#7a4fc0", GOLD = "#a07c00";
const FEWEST = 10; // samples that the time axis spans
const ROOM = 0.3; // the most that is added to the time axis for what lies ahead
const NEAR = 0.5; // of a plot's height: a limit within this of the curves is brought into view

// `span` is the width in seconds, and `until` the right edge; without them, the plots follow the run.
const zoom = { span: null, until: null };

const gaps = (values) => Float64Array.from(values, (each) => each ?? NaN);

function load(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

// The stretch of the vertical axis that shows `values`, and the `limits` that are near them.
function extent(values, limits) {
  const [low, high] = values.reduce(([a, b], y) => [Math.min(a, y), Math.max(b, y)], [Infinity, -Infinity]);
  const height = high - low || Math.abs(high) / 100 || 1;
  const near = limits.filter((y) => low - NEAR * height <= y && y <= high + NEAR * height);
  const bottom = Math.min(low, ...near), top = Math.max(high, ...near);
  const margin = 0.06 * (top - bottom || height);
  return [bottom - margin, top + margin];
}

// A curve has a `legend`, a `color`, and `pick`, which gives its columns from a view: x and y, or
// for a band x, y1 and y2. A limit has `levels` in place of `pick`.
// `dragged` hears of a box that the operator drew. Returns the function that redraws the panel.
function panel(title, height, curves, { range = [], log = false }, dragged) {
  const section = document.createElement("section"), heading = add(section, "h2");
  $("plots").insertBefore(section, log ? null : $("model"));
  section.classList.toggle("half", log);
  add(heading, "b", title);
  const plot = Bokeh.Plotting.figure({
    height, sizing_mode: "stretch_width", toolbar_location: null, min_border_left: 56, min_border_right: 16,
    tools: matchMedia("(pointer: coarse)").matches ? "" : "box_zoom", // a finger must still scroll
    x_range: [0, 1], y_range: [1, 2], y_axis_type: log ? "log" : "linear", outline_line_color: null,
  });
  for (const axis of [plot.xaxis, plot.yaxis]) {
    axis.minor_tick_line_color = null;
    axis.major_label_text_font = "sans-serif";
    axis.major_label_policy = new Bokeh.NoOverlap();
    axis.formatter = new Bokeh.BasicTickFormatter({ power_limit_high: 9, power_limit_low: -6 });
  }
  if (log) plot.yaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%f" });
  curves = curves.filter(({ levels }) => levels?.length != 0);
  const sources = curves.map(({ legend, color, levels, glyph = "line", dash = "solid" }) => {
    const mark = glyph == "varea" ? "▒" : dash == "solid" ? "━" : "╍";
    const values = levels ? ` ${levels.map((each) => rounded(each)).join(", ")}` : "";
    add(heading, "span", `${mark} ${legend}${values}`).style.color = color;
    const band = glyph == "varea", names = band ? ["x", "y1", "y2"] : ["x", "y"];
    const each = (make) => Object.fromEntries(names.map((name, i) => [name, make(name, i)]));
    const source = new Bokeh.ColumnDataSource({ name: legend, data: each(() => []) });
    const style = band
      ? { fill_color: color, fill_alpha: 0.18 }
      : { line_color: color, line_dash: dash, line_width: log || levels ? 1.2 : 2 };
    if (glyph == "step") style.mode = "after";
    plot[glyph]({ ...each((field) => ({ field })), source, ...style });
    return (columns) => (source.data = each((_, i) => gaps(columns[i])));
  });
  Bokeh.Plotting.show(plot, add(section, "div"));

  let drawing = false, boxed = false; // whether the operator has chosen the vertical axis
  plot.x_range.change.connect(() => {
    if (drawing) return;
    boxed = true;
    queueMicrotask(() => dragged(plot.x_range)); // once the tool has set both axes
  });
  const limits = curves.flatMap(({ levels }) => levels ?? []);
  return (view, start, end, close) => {
    const seen = [];
    curves.forEach(({ levels, pick }, i) => {
      const columns = levels
        ? [levels.flatMap(() => [start, end, null]), levels.flatMap((y) => [y, y, null])]
        : pick(view, end);
      const [x, y] = columns;
      sources[i](columns);
      if (pick && columns.length == 2) seen.push(...y.filter((each, k) => each != null && x[k] >= start && x[k] <= end));
    });
    if (!close || !seen.length) seen.push(...range);
    const [bottom, top] = log
      ? extent([...seen, ...limits].filter((y) => y > 0).map(Math.log10), []).map((y) => 10 ** y)
      : extent(seen, limits);
    boxed &&= zoom.until != null;
    drawing = true;
    plot.x_range.setv({ start, end });
    if (!boxed) plot.y_range.setv({ start: bottom, end: top });
    drawing = false;
  };
}

// The arguments of each `panel`.
function panels(setup) {
  const trip = ({ trip }) => ({ legend: "trip", color: RED, levels: trip, dash: "dashed" });
  const band = ({ ahead, path, band }, i) => band[i].includes(null)
    ? [[], [], []]
    : [ahead, ...[-1, 1].map((side) => path[i].map((y, k) => y + side * band[i][k]))];
  const applied = ({ time, applied, left, latest }, i, end) => {
    const [now, last] = [latest?.time ?? 0, time.at(-1) ?? 0];
    if (left?.[i] == null || last < now) return [time, applied[i]];
    return [[...time, now, end], [...applied[i], left[i], left[i]]];
  };
  const learns = setup.modes.includes("shadow");
  return [
    ...setup.outputs.map((y, i) => [labelled(y), setup.outputs.length > 1 ? 190 : 260, [
      y.zone
        ? { legend: "zone", color: BLACK, levels: y.zone, dash: "dashed" }
        : { legend: "set point", color: BLACK, pick: (v) => [v.time, v.setpoints[i]], glyph: "step", dash: "dashed" },
      { legend: "measured", color: BLUE, pick: (v) => [v.time, v.outputs[i]] },
      ...(learns ? [
        { legend: "predicted", color: GREEN, pick: (v) => [v.ahead, v.path[i]] },
        { legend: "95% band", color: GREEN, pick: (v) => band(v, i), glyph: "varea" },
      ] : []),
      { legend: "soft", color: GOLD, levels: y.soft_limits, dash: "dashed" },
      trip(y),
    ], y]),
    ...setup.inputs.map((u, i) => [labelled(u), 140, [
      { legend: setup.safe ? "commanded" : "would command", color: GREY, pick: (v) => [v.time, v.inputs[i]], glyph: "step", dash: "dotted" },
      { legend: "applied", color: ORANGE, pick: (v, end) => applied(v, i, end), glyph: "step" },
    ], u]),
    ...setup.disturbances.map((d, i) => [labelled(d), 140, [
      { legend: "disturbance", color: GREY, pick: (v) => [v.time, v.disturbances[i]] },
      trip(d),
    ], d]),
    ["Prediction error", 150, [
      { legend: "% of range", color: RED, pick: (v) => [v.time, v.error] },
    ], { log: true, range: [0.01, 10] }],
    ["Time (ms)", 150, [
      { legend: "whole sample", color: GREY, pick: (v) => [v.time, v.busy] },
      { legend: "to actuator", color: PURPLE, pick: (v) => [v.time, v.delay] },
      { legend: "deadline", color: RED, levels: [setup.deadline * 1e3], dash: "dashed" },
    ], { log: true }],
  ];
}

// `zoomed` is called when the zoom has changed. Gives the function that redraws every plot.
async function plots(setup, zoomed) {
  for (const script of ["bokeh.min.js", "bokeh-api.min.js"]) await insist(() => load(script));
  const shortest = FEWEST * setup.period;
  let width = setup.span, ahead = 0, pressed = false;

  function zoomTo(span, until) {
    Object.assign(zoom, { span, until });
    zoomed();
  }
  function resize(wanted) {
    const span = Math.min(Math.max(wanted, shortest), setup.longest_span);
    zoomTo(span, zoom.until == null ? null : zoom.until + (span - zoom.span) / 2);
  }
  $("closer").onclick = () => resize(Math.min(width, zoom.span ?? width) / 2);
  $("wider").onclick = () => resize(2 * (zoom.span ?? setup.span));
  $("reset").onclick = () => zoomTo(null, null);
  $("closer").disabled = $("wider").disabled = false;
  const updates = panels(setup).map((each) => panel(...each, ({ start, end }) => zoomTo(end - start, end)));

  // The axes rest while a box is being drawn.
  addEventListener("pointerdown", ({ target }) => (pressed = !!target.closest?.("#plots section")), true);
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (pressed = false), true);

  return (view) => {
    if (pressed && !view.end) return;
    const now = view.latest?.time ?? 0, span = zoom.span ?? setup.span, follows = zoom.until == null;
    const end = zoom.until ?? Math.max(now, shortest), start = follows ? Math.max(end - span, 0) : end - span;
    width = end - start;
    ahead = Math.max(ahead, (view.ahead.at(-1) ?? now) - now); // it only grows, so that the axis does not jump
    const room = view.end ? width / 10 : Math.min(ahead, ROOM * width);
    const close = !follows || (zoom.span != null && span < Math.min(setup.span, now));
    for (const update of updates) update(view, start, follows ? end + room : end, close);
    write($("window"), follows ? "Time is in seconds. Drag over a plot to zoom." : "Paused: these plots do not follow the run.");
    $("window").className = follows ? "" : "paused";
    $("reset").disabled = zoom.span == null;
  };
}
