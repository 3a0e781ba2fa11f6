// Heatmaps under the cursor. A panel is { node, move() }; `data-panel` names those that can be presented alone.

function heatmapFigure(colours, signal, chart, { title = signal.title, caption = signal.meaning, ...attributes }) {
  const key = scaleKey(colours, signal.kind, signal.signed ? `−${signal.limit}` : "0", `${signal.limit}`, signal.signed);
  const edited = signal.edits?.length > 0 && el("span", { class: "edited" }, "edited · ");
  return el("figure", { class: "heatmap", ...attributes },
    el("h3", { title }, el("span", {}, title, " ", el("em", {}, signal.symbol ?? "")), key),
    el("figcaption", { title: caption }, edited, caption), chart.node);
}

/** The units from top to bottom. A signal of another size than the layer's output keeps its own order. */
function rowOrder(player, pass, height, across) {
  const sorted = player.orderOf(pass);
  return sorted.length === height && !across ? sorted : range(height);
}

function heatmapPanel(player, model, pass, signal) {
  const { colours, models } = player.data;
  const chart = player.chart("heatmap", `${models.indexOf(model)} ${signal.name}`);
  const { height, at } = rowsOf(pass, signal);
  const order = rowOrder(player, pass, height, signal.across);
  const axis = signal.across ? "column" : "unit";
  const rowAt = (down) => order[Math.floor(down * height)];
  chart.feed({
    ...player.axisOf(model),
    rows: paint(colours, signal.kind, height, (step, row) => at(step - pass.start, order[row]) / signal.limit),
    marks: signal.marks,
    extent: [0, height],
    rowLabels: order.map(String),
    from: pass.start,
    to: pass.start + pass.steps,
    pick: (step, down) => player.go({ step: model.places[step], ...(height > 1 && { [axis]: rowAt(down) }) }),
    hover: (event, step, down) =>
      player.tip(event, [
        [...stepName(model, step), ` · ${axis} ${rowAt(down)}`],
        [`${signal.name} = `, el("b", {}, exact(at(step - pass.start, rowAt(down)))), signal.summary && faint(` ${signal.meaning}`)],
        pass.resets.includes(step) && "The state was reset before this step.",
      ]),
  });
  return {
    node: heatmapFigure(colours, signal, chart, { "data-signal": signal.name, "data-panel": `${signal.name} heatmap` }),
    move() {
      const view = player.view(model);
      const row = models.length === 1 ? order.indexOf(view[axis]) : -1;
      chart.move({ step: view.step, row: row < 0 ? undefined : row, backward: pass.direction === "backward" });
    },
  };
}

/** The whole of a matrix at the cursor: units down, columns across. */
function matrixPanel(player, model, pass, signal) {
  const { colours } = player.data;
  const chart = player.chart("heatmap", `matrix ${signal.name}`);
  const values = pass.values[signal.name];
  const [, height, width] = values.shape;
  const order = rowOrder(player, pass, height);
  const unitAt = (down) => order[Math.floor(down * height)];
  let drawn = null;
  const source = (step) => ({
    rows: paint(colours, signal.kind, height, (column, row) => values.numbers[(step * height + order[row]) * width + column] / signal.limit),
    marks: [],
    extent: [0, height],
    rowLabels: order.map(String),
    labels: range(width).map(String),
    sparse: true,
    whole: true,
    from: 0,
    to: width,
    pick: (column, down) => player.go({ column, unit: unitAt(down) }),
    hover: (event, column, down) =>
      player.tip(event, [`unit ${unitAt(down)} · column ${column}`, [`${signal.name} = `, el("b", {}, exact(valueAt(values, step, unitAt(down), column)))]]),
  });
  return {
    node: heatmapFigure(colours, { ...signal, signed: signal.signed || signal.kind === "state" }, chart, { caption: "the whole matrix, at this step", "data-matrix": signal.name, "data-panel": "matrices" }),
    move() {
      const { step, unit, column } = player.view(model);
      if (step !== drawn) chart.feed(source(stepIn(pass, (drawn = step))));
      chart.move({ step: column, row: order.indexOf(unit), read: true });
    },
  };
}

/** How much the decoder looks at each source step as it writes, or null while the source is still being read. */
function attentionAt(model, step) {
  if (!model.attention) return null;
  const [targets, sources] = model.attention.shape;
  const target = step - (model.tokens.length - targets);
  return target < 0 ? null : model.attention.numbers.subarray(target * sources, (target + 1) * sources);
}

function attentionPanel(player, model) {
  if (!model.attention) return null;
  const { colours, models } = player.data;
  const chart = player.chart("heatmap", `attention ${models.indexOf(model)}`);
  const [targets, sources] = model.attention.shape;
  const [from, to] = [model.tokens.length - targets, model.tokens.length];
  const sourceAt = (down) => Math.floor(down * sources);
  const written = model.tokens.map((_, step) => model.tokens[step + 1] ?? "(end)"); // a step looks in order to write the next
  chart.feed({
    rows: paint(colours, "gate", sources, (step, source) => attentionAt(model, step)[source]),
    marks: [],
    extent: [0, sources],
    rowLabels: model.tokens.slice(0, sources).map(visible),
    labels: written,
    from,
    to,
    pick: (step) => player.go({ step: model.places[step] }),
    hover: (event, step, down) =>
      player.tip(event, [
        ["to write ", ...quoted(written[step]), ` · step ${step + 1}`],
        ["attention on ", ...quoted(model.tokens[sourceAt(down)]), " = ", el("b", {}, exact(attentionAt(model, step)[sourceAt(down)]))],
      ]),
  });
  const signal = { title: "Attention", meaning: "the source down, and across, the token that is written next", kind: "gate", limit: 1 };
  const node = heatmapFigure(colours, signal, chart, { "data-panel": "attention", class: "heatmap attention" });
  node.style.setProperty("--rows", sources);
  return { node, move: () => chart.move({ step: player.view(model).step }) };
}
