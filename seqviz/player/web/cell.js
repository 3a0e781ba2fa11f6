// The current cell, enlarged: its diagram and its equations, filled in for one step and one unit.

/** Looks up "forget", "cell.prev", "Wx.forget" or "!update" at a step of the pass. */
function reader(pass, step, unit, column) {
  const before = step + (pass.direction === "backward" ? 1 : -1);
  return function read(name) {
    if (Object.hasOwn(pass.values, name)) return valueAt(pass.values[name], step, unit, column);
    if (name.startsWith("!")) return 1 - read(name.slice(1));
    if (!name.endsWith(".prev")) return null;
    const state = name.slice(0, -".prev".length);
    const first = before < 0 || before >= pass.steps;
    return valueAt(pass.values[first ? `${state}.first` : state], before, unit, column);
  };
}

const OPERATIONS = {
  Add: (a, b) => a + b,
  Sub: (a, b) => a - b,
  Mult: (a, b) => a * b,
  Div: (a, b) => a / b,
  USub: (x) => -x,
  max: Math.max,
  exp: Math.exp,
  tanh: Math.tanh,
  linear: (x) => x,
  relu: (x) => Math.max(x, 0),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  silu: (x) => x / (1 + Math.exp(-x)),
  softplus: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  hard_sigmoid: (x) => clamp(x / 6 + 0.5, 0, 1),
  hard_sigmoid_keras2: (x) => clamp(x / 5 + 0.5, 0, 1),
};

function evaluate(tree, read) {
  if (!Array.isArray(tree)) return typeof tree === "string" ? read(tree) : tree;
  return OPERATIONS[tree[0]](...tree.slice(1).map((operand) => evaluate(operand, read)));
}

/** An equation's pieces and result, with as many decimals as it takes to check on a calculator. As in `equations.py`. */
function workOut({ name, parts, tree }, read, { precisions, rounding }) {
  let value = read(name);
  const rounded = (number, digits) => Number(format(number, digits).replace("−", "-").replace("∞", "Infinity"));
  const calculated = (digits) => evaluate(tree, (part) => rounded(read(part), digits));
  const checks = ([digits, resultDigits]) => Math.abs(calculated(digits) - rounded(value, resultDigits)) < 0.49999 * 0.1 ** resultDigits;
  let [digits, resultDigits] = precisions[0];
  if (tree != null && Number.isFinite(value)) {
    [digits, resultDigits] = precisions.find(checks) ?? precisions[1];
    if (!checks([digits, resultDigits]) && Math.abs(calculated(digits) - value) < rounding * Math.max(1, Math.abs(value))) value = calculated(digits);
  }
  const pieces = parts.map((part, index) => (index % 2 ? format(read(part), digits) : part));
  for (let at = 1; at < pieces.length; at += 2) {
    if (!pieces[at].startsWith("−")) continue;
    if (pieces[at - 1].endsWith("+ ")) pieces.splice(at - 1, 2, `${pieces[at - 1].slice(0, -2)}− `, pieces[at].slice(1));
    else if (/[×/−] ?$/.test(pieces[at - 1])) pieces[at] = `(${pieces[at]})`;
  }
  return { pieces, result: parts.length ? format(value, resultDigits) : brief(value) };
}

/** Cells for an equation's numbers and result, and what fills them at a step of the model. */
function workedRow(player, pass, equation) {
  const [numbers, result] = [el("span"), el("b")];
  const edits = signalOf(pass, equation.name)?.edits ?? [];
  const fill = (step, unit, column) => {
    const held = edits.some(({ steps, units }) => (steps?.includes(step) ?? true) && (units?.includes(unit) ?? true));
    const worked = workOut(equation, reader(pass, step - pass.start, unit, column), player.data);
    const weight = (piece, index) => (index % 2 && equation.parts[index].startsWith("weight ") ? el("em", {}, piece) : piece);
    if (held) numbers.replaceChildren(el("span", { class: "edited" }, "held by an edit"));
    else if (equation.parts.length) numbers.replaceChildren("= ", ...worked.pieces.map(weight));
    else numbers.replaceChildren(el("code", {}, equation.formula), " ", faint(equation.where));
    result.textContent = `= ${worked.result}`;
  };
  return { numbers, result, fill };
}

function inputLine(model, pass, step) {
  const { first, width } = pass.inputs;
  const shown = range(first.shape[1]).map((index) => format(valueAt(first, step - pass.start, index)));
  const vector = `x = [${shown.join(", ")}${width > shown.length ? ", …" : ""}]`;
  const lowest = !model.passes.some((other) => other.layer < pass.layer && covers(other, step));
  const origin = lowest ? (model.ids ? ` → id ${model.ids[step]} → ` : " → ") : " → the layer below → ";
  const token = model.counted ? [`step ${step + 1}`] : quoted(model.tokens[step]);
  return [...token, origin, vector, width > shown.length ? faint(` ${width} numbers`) : ""];
}

/** The diagram's element, and what fills it in. */
function cellDrawing(colours, pass) {
  const node = el("div", { class: "drawing" });
  node.innerHTML = pass.diagram; // Python escapes the names in it
  const all = (name) => [...node.querySelectorAll(`[data-${name}]`)];
  const [values, flows, valves, fills, tokens] = ["value", "flow", "open", "fill", "token"].map(all);
  const fill = (read, token) => {
    const product = (names) => JSON.parse(names).map(read).reduce((a, b) => a * b);
    for (const part of values) part.textContent = brief(product(part.dataset.value));
    for (const part of tokens) part.textContent = token == null ? "" : `“${[...visible(token)].slice(0, 12).join("")}”`;
    for (const part of valves) part.style.setProperty("--open", clamp(read(part.dataset.open) || 0, 0, 1));
    for (const part of fills) part.style.fill = colourOf(colours, part.dataset.kind, read(part.dataset.fill), 0.5);
    for (const part of flows) {
      const value = product(part.dataset.flow) || 0;
      part.style.stroke = colours[hueOf("state", value)];
      part.style.strokeWidth = part.dataset.width * Math.sqrt(Math.tanh(Math.abs(value)));
    }
  };
  return { node, fill };
}

function cellCard(player, model, pass) {
  const [title, input, story] = [el("h3"), el("div", { class: "input" }), el("p", { class: "story" })];
  const drawing = cellDrawing(player.data.colours, pass);
  const rows = pass.equations.map((equation) => ({ equation, ...workedRow(player, pass, equation) }));
  const written = pass.equations.some(({ parts }) => parts.length);
  const long = pass.weights.length > 0 || (rows.length <= 6 && longest(pass.equations.map(({ formula }) => formula)) > 24);
  const equations = el("div", { class: `equations ${!written ? "code" : long ? "long" : ""}` },
    rows.map(({ equation: { name, symbol, formula, parts }, numbers, result }) =>
      el("div", { title: name }, faint(parts.length ? `${symbol} = ${formula}` : name), numbers, result)),
  );
  const units = pass.orders.number.length;
  const matrix = pass.signals.some((signal) => signal.summary);
  drawing.node.dataset.panel = "cell";
  return {
    node: el("section", { class: "card cell" }, title, drawing.node,
      el("div", { class: "sums", "data-panel": "equations" }, pass.inputs && input, equations), story),
    move() {
      const { unit, column, step: cursor } = player.view(model);
      const step = pass.start + stepIn(pass, cursor);
      title.replaceChildren(`${pass.cell}${units > 1 ? `, unit ${unit}` : ""}${matrix ? `, column ${column}` : ""} `,
        faint(units > 1 ? `of ${units} · click a heatmap for another` : ""));
      drawing.fill(reader(pass, step - pass.start, unit, column), model.counted ? null : model.tokens[step]);
      if (pass.inputs) input.replaceChildren(...inputLine(model, pass, step));
      for (const { fill } of rows) fill(step, unit, column);
      story.replaceChildren(el("b", {}, units > 1 ? `All ${units} units, on average: ` : ""),
        ...(model.counted ? [`step ${step + 1}`] : quoted(model.tokens[step])), ` ${pass.story[step - pass.start]} `,
        el("b", {}, model.readout?.marks[step] ?? ""));
    },
  };
}
