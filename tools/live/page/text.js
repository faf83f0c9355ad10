// Numbers to and from text, and text into the page.
//
// Names, units and messages are the user's text: they go into the page through textContent only,
// and never into a plot, where Bokeh would read "$$" as mathematics.
"use strict";

const $ = (id) => document.getElementById(id);

function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// Writing the same text again would end a selection, and have a screen reader repeat it.
function write(element, text) {
  if (element.textContent != text) element.textContent = text;
}

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const labelled = ({ name, unit }) => (unit ? `${name} (${unit})` : name);
const rounded = (value, digits = 12) => String(Number(value.toPrecision(digits)));
const withUnit = (text, { unit }) => (unit ? `${text} ${unit}` : text);

// To a ten-thousandth of the channel's range, and never coarser than 1.
function measured(value, { range: [low, high] }) {
  const decimals = Math.min(Math.max(Math.ceil(4 - Math.log10(high - low)), 0), 20);
  return value == null ? "no value" : value.toFixed(decimals);
}

// A point or a comma marks the decimals. Throws the reason if the text is not plainly one number.
function parseNumber(typed) {
  const text = typed.trim().replace("−", "-"), plain = text.replace(",", ".");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`${text} could mean ${text.replace(",", "")} or ${plain}: type one of those`);
  }
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(plain)) {
    throw new Error(text ? `"${text}" is not a number such as 1250.5` : "type a number first");
  }
  if (!Number.isFinite(Number(plain))) throw new Error(`${text} is too large`);
  return Number(plain);
}
