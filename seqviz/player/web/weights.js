// A small layer's weights, and every unit's equations with each product written out.

const subscript = (index) => [...String(index)].map((digit) => "₀₁₂₃₄₅₆₇₈₉"[digit]).join("");

function weightTable(colours, { name, rows, columns, values }) {
  const cell = (row, column) => {
    const value = valueAt(values, 0, row, column);
    return el("td", { style: `background:${colourOf(colours, "state", Math.tanh(value / 2), 0.45)}` }, Number.isNaN(value) ? "" : format(value));
  };
  const named = rows.length > 0;
  return el("table", {}, el("caption", {}, name),
    el("tr", {}, named && el("th"), columns.map((column) => el("th", {}, column))),
    range(values.shape[1]).map((row) => el("tr", {}, named && el("th", {}, rows[row]), columns.map((_, column) => cell(row, column)))));
}

function weightsCard(player, model, pass) {
  if (!pass.weights.length) return null;
  const others = pass.orders.number.length > 1 ? pass.equations : []; // a lone unit's are in the cell's card
  const rows = others.flatMap((equation) =>
    range(pass.values[equation.name].shape[1]).map((unit) => {
      const row = workedRow(player, pass, equation);
      return { ...row, unit, node: el("div", { title: `${equation.name} ${unit}` }, el("span", {}, equation.symbol + subscript(unit)), row.numbers, row.result) };
    }));
  const title = el("h3");
  return {
    node: el("section", { class: "card weights", "data-panel": "weights" }, title,
      el("div", { class: "tables" }, pass.weights.map((table) => weightTable(player.data.colours, table))),
      el("div", { class: "products" }, rows.map(({ node }) => node))),
    move() {
      const { step, unit, column } = player.view(model);
      title.replaceChildren("Weights ", faint("are ", el("em", {}, "marked"), " in the products", rows.length > 0 && [" of every unit at ", ...stepName(model, step)]));
      for (const row of rows) {
        row.fill(step, row.unit, column);
        row.node.classList.toggle("other", row.unit !== unit);
      }
    },
  };
}
