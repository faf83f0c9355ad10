// The model's step responses: a small drawing for each output and input. There may be 256 of
// them, which is too many for Bokeh.
"use strict";

function shape(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function response(y, u, times, mean, band) {
  const figure = add($("responses"), "figure");
  add(figure, "figcaption", `${u.name} → ${y.name}`);
  if ([...mean, ...band].includes(null)) return add(figure, "p", "Not known yet.");
  const [lower, upper] = [-1, 1].map((side) => mean.map((each, k) => each + side * band[k]));
  const [bottom, top] = extent([0, ...lower, ...upper], []), last = times.at(-1);
  const points = (values) => values.map((each, k) => `${times[k] / last},${(top - each) / (top - bottom)}`);
  const drawing = shape(figure, "svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  shape(drawing, "polygon", { points: [...points(upper), ...points(lower).reverse()].join(" ") });
  shape(drawing, "polyline", { class: "zero", points: points(mean.map(() => 0)).join(" ") });
  shape(drawing, "polyline", { points: points(mean).join(" ") });
  const gain = withUnit(`${rounded(mean.at(-1), 3)} ± ${rounded(band.at(-1), 2)}`, y);
  add(figure, "p", `${gain}${u.unit && ` per ${u.unit}`} after ${rounded(last, 3)} s`);
}

function responses(setup, { times, mean, band, error }) {
  $("model").hidden = false;
  $("responses").replaceChildren();
  $("responses").style.setProperty("--columns", setup.inputs.length);
  if (!times) return add($("responses"), "p", error ? `They could not be worked out: ${error}` : "There are none yet.");
  setup.outputs.forEach((y, o) => setup.inputs.forEach((u, i) => response(y, u, times, mean[o][i], band[o][i])));
}
