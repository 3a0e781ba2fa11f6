// Elements, packed arrays, colours and numbers. People's text only ever enters the page as a text node.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** The numbers of a packed array, decoded on first use. */
function numbers(packed) {
  if (!packed.numbers) {
    const text = atob(packed.base64);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    packed.numbers = packed.thousandths ? new Int16Array(bytes.buffer) : new Float32Array(bytes.buffer);
  }
  return packed.numbers;
}

/** One value of a (steps, width) array. An array of one row holds for every step. */
function valueAt(packed, step, unit) {
  const all = numbers(packed);
  if (unit >= packed.width) return NaN;
  return all[(all.length === packed.width ? 0 : step * packed.width) + unit] / (packed.thousandths ? 1000 : 1);
}

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const hueOf = (kind, value) => (kind === "gate" ? "gate" : value < 0 ? "negative" : "positive");

/** The colour of a value from -1 to 1: the scale's hue, fading out towards 0. */
function colourOf(colours, kind, value, strength = 1) {
  return `rgba(${channels(colours[hueOf(kind, value)])},${(Math.min(1, Math.abs(value) || 0) * strength).toFixed(3)})`;
}

function format(value, digits = 2) {
  if (Number.isNaN(value)) return "–";
  const size = Math.abs(value) >= 1e5 ? Math.abs(value).toExponential(1) : Math.abs(value).toFixed(digits);
  return (value < 0 && Number(size) ? "−" : "") + size;
}

/** A token with its white space made visible. */
const visible = (token) => (token.trim() ? token : token.replace(/ /g, "␣").replace(/\n/g, "↵").replace(/\t/g, "⇥"));
const quoted = (token) => ["“", el("bdi", {}, visible(token)), "”"];

/** The last step of `model` that has been read at `place` on the timeline, or -1. */
const stepAt = (model, place) => model.places.findLastIndex((other) => other <= place);
const covers = (pass, step) => step >= pass.start && step < pass.start + pass.steps;
const signalOf = (pass, name) => pass.signals.find((signal) => signal.name === name);
