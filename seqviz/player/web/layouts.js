// The two ways of laying panels out: one model with its cell, or several side by side.

const FEW_ROWS = 4; // heatmaps of no more rows do not stretch to fill the screen

/** The likeliest outputs at the cursor as bars, and the result as a whole. */
function outputPanel(player, model) {
  const { choices = [], summary = "" } = model.readout ?? {};
  if (!choices.length && !summary) return null;
  const bars = el("div", { class: "choices" });
  return {
    node: el("div", { class: "output" }, choices.length > 0 && bars, summary && el("bdi", { class: "summary", title: summary }, summary)),
    move() {
      const now = choices[player.view(model).step] ?? [];
      bars.replaceChildren(faint(now.length ? "likeliest" : ""), ...now.map(([label, chance]) =>
        el("span", { class: "choice", style: `--share:${chance * 100}%` }, el("bdi", {}, visible(label)), el("b", {}, format(chance)))));
    },
  };
}

function notesPanel({ edits, notes }) {
  if (!edits.length && !notes.length) return null;
  const edited = edits.length > 0 && el("p", { class: "edited" }, el("b", {}, "Edited: "), edits.join("; "));
  return { node: el("div", { class: "notes" }, edited, notes.map((note) => el("p", { class: "note" }, note))), move() {} };
}

function exploreLayout(player) {
  const [model] = player.data.models;
  const { pass, unit, column } = player.view(model);
  const which = `${model.passes.indexOf(pass)} ${player.cursor.order}`;
  const told = player.options.reports ? { ...model, edits: [] } : model; // the app names an edit itself, beside its Undo
  const tokens = player.keep("tokens", "", () => [tokenRow(player, model, false), outputPanel(player, model), notesPanel(told)]);
  const cell = player.keep("cell", which, () => [cellCard(player, model, pass)]);
  const curve = player.keep("curve", "", () => [attentionPanel(player, model), predictionPanel(player), channelsPanel(player, model)]);
  const maps = player.keep("maps", which, () => pass.signals.map((signal) => heatmapPanel(player, model, pass, signal)));
  const matrices = player.keep("matrices", which, () => pass.signals.map((signal) => signal.summary && matrixPanel(player, model, pass, signal)));
  const lines = player.keep("unit", `${which} ${unit} ${column}`, () => unitPanels(player, model, pass, unit, column));
  const weights = player.keep("weights", which, () => [weightsCard(player, model, pass)]);
  const tallest = Math.max(...pass.signals.map((signal) => rowsOf(pass, signal).height));
  maps.className = `maps of-${pass.signals.length}${tallest <= FEW_ROWS ? " low" : ""}`;
  maps.style.setProperty("--rows", tallest);
  return () => [tokens, el("div", { class: "explore" }, cell, el("section", { class: "card charts" }, curve, maps, matrices, lines)), weights];
}

function compareLayout(player) {
  const { models } = player.data;
  const read = models.filter((model) => !model.difference);
  const inputsOf = ({ channels }) => channels.map(({ values }) => values.numbers.join()).join(";");
  const sameInputs = () => new Set(read.map(inputsOf)).size === 1;
  const tokens = player.keep("tokens", "", () => read.map((model) => tokenRow(player, model, true)));
  const curve = player.keep("curve", "", () => [predictionPanel(player), sameInputs() && channelsPanel(player, read[0])]);
  const columns = models.map((model, index) => {
    const { pass } = player.view(model);
    const column = player.keep(`model-${index}`, `${model.passes.indexOf(pass)} ${player.cursor.order}`, () => {
      const verdict = el("b", { class: "verdict" });
      const head = {
        node: el("header", {}, swatch(model, model.name), verdict),
        move: () => (verdict.textContent = model.readout?.verdicts[player.view(model).step] ?? ""),
      };
      const signals = pass.signals.toSorted((a, b) => (b.name === pass.output) - (a.name === pass.output));
      const maps = signals.map((signal) => heatmapPanel(player, model, pass, signal));
      maps[0].node.classList.add("wide");
      return [head, outputPanel(player, model), attentionPanel(player, model), ...maps, notesPanel(model)];
    });
    column.className = model.difference ? "card model difference" : "card model";
    return column;
  });
  return () => [tokens, curve, el("div", { class: "compare" }, columns)];
}
