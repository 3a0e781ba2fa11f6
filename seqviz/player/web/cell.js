// The current cell, enlarged: its diagram and its equations, filled in for one step and one unit.

/** Looks up "forget", "cell.prev", "Wx.forget" or "!update", or the product of several. */
function reader(pass, step, unit) {
  const before = step + (pass.direction === "backward" ? 1 : -1);
  const one = (name) => {
    if (name.startsWith("!")) return 1 - one(name.slice(1));
    if (name in pass.terms) return valueAt(pass.terms[name], step, unit);
    const [signal, previous] = name.split(".");
    if (previous && (before < 0 || before >= pass.steps)) return valueAt(pass.initial[signal], 0, unit);
    return valueAt(signalOf(pass, signal).values, previous ? before : step, unit);
  };
  return (names) => names.split(" ").reduce((product, name) => product * one(name), 1);
}

function filledIn(parts, read) {
  return parts.reduce((text, part, index) => {
    if (index % 2 === 0) return text + part;
    const number = format(read(part));
    if (!number.startsWith("−")) return text + number;
    if (text.endsWith("+ ")) return `${text.slice(0, -2)}− ${number.slice(1)}`;
    return text + (text.endsWith("× ") ? `(${number})` : number);
  }, "");
}

function inputLine(model, pass, step) {
  const width = pass.inputs.width;
  const shown = range(width).map((index) => format(valueAt(pass.inputs, step - pass.start, index)));
  const vector = `x = [${shown.join(", ")}${pass.inputWidth > width ? ", …" : ""}]`;
  const first = !model.passes.some((other) => other.layer < pass.layer && covers(other, step));
  const origin = first ? (model.ids ? ` → id ${model.ids[step]} → ` : " → ") : " → the layer below → ";
  return [...quoted(model.tokens[step]), origin, vector, el("span", { class: "faint" }, ` ${pass.inputWidth} numbers`)];
}

function cellCard(player, model, pass) {
  const { colours } = player.data;
  const title = el("h3");
  const drawing = el("div", { class: "drawing" });
  drawing.innerHTML = pass.diagram; // built from the cell's definition alone
  const input = el("div", { class: "input" });
  const rows = pass.equations.map((equation) => ({ equation, numbers: el("span"), result: el("b") }));
  const equations = el("div", { class: "equations" },
    rows.map(({ equation, numbers, result }) =>
      el("div", { title: equation.name },
        el("span", { class: "faint" }, `${equation.symbol} = ${equation.formula}`), numbers, result)),
  );
  const story = el("p", { class: "story" });
  const all = (name) => [...drawing.querySelectorAll(`[data-${name}]`)];
  const [values, flows, valves, fills, tokens] = ["value", "flow", "open", "fill", "token"].map(all);
  return {
    node: el("section", { class: "card cell" }, title, drawing, story, el("div", { class: "sums" }, input, equations)),
    move() {
      const view = player.view(model);
      const step = clamp(view.step, pass.start, pass.start + pass.steps - 1);
      const read = reader(pass, step - pass.start, view.unit);
      const units = pass.orders.number.length;
      title.replaceChildren(`${pass.cell} cell, unit ${view.unit} `,
        el("span", { class: "faint" }, `of ${units} · click a heatmap to follow another`));
      for (const node of values) node.textContent = format(read(node.dataset.value));
      for (const node of tokens) node.textContent = `“${[...visible(model.tokens[step])].slice(0, 12).join("")}”`;
      for (const node of valves) node.style.setProperty("--open", clamp(read(node.dataset.open) || 0, 0, 1));
      for (const node of fills) node.style.fill = colourOf(colours, node.dataset.kind, read(node.dataset.fill), 0.5);
      for (const node of flows) {
        const value = read(node.dataset.flow) || 0;
        node.style.stroke = colours[hueOf("state", value)];
        node.style.strokeWidth = 11 * Math.sqrt(Math.tanh(Math.abs(value)));
      }
      input.replaceChildren(...inputLine(model, pass, step));
      for (const { equation, numbers, result } of rows) {
        numbers.textContent = `= ${filledIn(equation.parts, read)}`;
        result.textContent = `= ${format(read(equation.name))}`;
      }
      story.replaceChildren(...quoted(model.tokens[step]), ` ${pass.story[step - pass.start]} `,
        el("b", {}, model.readout?.marks[step] ?? ""));
    },
  };
}
