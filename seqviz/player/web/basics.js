// Elements, packed arrays, colours and numbers. People's text only ever enters the page as a text node.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child != null && child !== false));
  return node;
}

const faint = (...children) => el("span", { class: "faint" }, ...children);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);
const calm = () => matchMedia("(prefers-reduced-motion: reduce)").matches;

/** The data that `packing.py` packed. Each array is { shape, numbers, scale }. */
function unpack(bytes) {
  const { buffer, byteOffset } = bytes.byteOffset % 4 ? new Uint8Array(bytes) : bytes;
  const start = 4 + new DataView(buffer, byteOffset).getUint32(0, true);
  const revive = (node) => {
    if (typeof node.offset !== "number") {
      for (const child of Object.values(node)) if (child && typeof child === "object") revive(child);
      return node;
    }
    const [Numbers, scale] = node.dtype === "<i2" ? [Int16Array, 1000] : [Float32Array, 1];
    const count = node.shape.reduce((product, size) => product * size, 1);
    const sent = new Numbers(buffer, byteOffset + start + node.offset, count);
    if (node.steps == null) return Object.assign(node, { numbers: sent, scale });
    const width = count / node.shape[0]; // only a part was sent, so the other steps are left empty
    const numbers = new Numbers(node.steps * width);
    numbers.set(sent, node.first * width);
    return Object.assign(node, { numbers, scale, shape: node.shape.with(0, node.steps) });
  };
  return revive(JSON.parse(new TextDecoder().decode(bytes.subarray(4, start))));
}

/** One value of a (steps, units, columns) grid. An axis of length 1 holds for every step, unit or column; past the end is null. */
function valueAt({ shape, numbers, scale }, step, unit = 0, column = 0) {
  const [at, row, place] = [step, unit, column].map((index, axis) => (shape[axis] === 1 ? 0 : index));
  return row < shape[1] && place < shape[2] ? numbers[(at * shape[1] + row) * shape[2] + place] / scale : null;
}

const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const hueOf = (kind, value) => (value < 0 ? "negative" : kind === "gate" ? "gate" : "positive");

/** The colour of a value from -1 to 1: the scale's hue, fading out towards 0. */
function colourOf(colours, kind, value, strength = 1) {
  return `rgba(${rgb(colours[hueOf(kind, value)])},${(Math.min(1, Math.abs(value) || 0) * strength).toFixed(3)})`;
}

/** Zeros after the second decimal are left out. `values.number` prints the same. */
function format(value, digits = 2) {
  if (value == null) return "–";
  if (Number.isNaN(value)) return "NaN";
  const size = Math.abs(value);
  const fixed = () => size.toFixed(digits).replace(/(\.\d\d\d*?)0+$/, "$1");
  const text = size === Infinity ? "∞" : size >= 1e9 ? size.toExponential(digits) : fixed();
  return (value < 0 && Number(text) !== 0 ? "−" : "") + text;
}

/** Two decimals, or as many more as a small number needs for two digits of its own. As `values.brief`. */
const brief = (value) => format(value, value && Math.abs(value) < 0.01 ? Math.min(8, 1 - Math.floor(Math.log10(Math.abs(value)))) : 2);

/** All the digits that a float32 has, and no more. */
const exact = (value) => format(value, clamp(6 - Math.floor(Math.log10(Math.abs(value) || 1)), 0, 8));

/** A token with its white space made visible. */
const visible = (token) => (token.trim() ? token : token.replace(/ /g, "␣").replace(/\n/g, "↵").replace(/\t/g, "⇥"));
const quoted = (token) => ["“", el("bdi", {}, visible(token)), "”"];
const stepName = (model, step) => (model.counted ? [`step ${step + 1}`] : [...quoted(model.tokens[step]), ` · step ${step + 1}`]);

/** The last step of `model` that has been read at `place` on the timeline, or -1. */
const stepAt = (model, place) => model.places.findLastIndex((other) => other <= place);
const covers = (pass, step) => step >= pass.start && step < pass.start + pass.steps;
const stepIn = (pass, step) => clamp(step - pass.start, 0, pass.steps - 1);
const signalOf = (pass, name) => pass.signals.find((signal) => signal.name === name);

/** What a signal's heatmap shows: its height, and the value at a step of the pass and a row. */
function rowsOf(pass, signal) {
  const { shape, numbers } = signal.summary ?? pass.values[signal.name];
  const height = shape[1] * shape[2];
  return { height, at: (step, row) => (row < height ? numbers[step * height + row] : NaN) };
}

function swatch({ colour, dash }, text) {
  let reach = 0;
  const stops = (dash ?? [1]).map((run, index) => `${index % 2 ? "transparent" : colour} ${reach}px ${(reach += run)}px`);
  const style = `background:repeating-linear-gradient(90deg,${stops})`;
  return el("span", { class: "swatch", title: text }, colour && el("i", { style }), el("span", {}, text));
}

function scaleKey(colours, kind, low, high, signed) {
  const stops = (signed ? [-1, -1e-6, 1e-6, 1] : [1e-6, 1]).map((value) => colourOf(colours, kind, value));
  return el("span", { class: "key" }, low, el("i", { style: `background:linear-gradient(90deg,${stops})` }), high);
}
