// Titled charts, and the two ways of laying them out. A panel is { node, move() }.

function scaleKey(colours, kind, low, high) {
  const stops = (kind === "gate" ? [0, 1] : low === "" ? [1e-6, 1] : [-1, -1e-6, 1e-6, 1]).map((v) => colourOf(colours, kind, v));
  return el("span", { class: "key" }, low, el("i", { style: `background:linear-gradient(90deg,${stops})` }), high);
}

function heatmapPanel(player, model, pass, signal) {
  const { colours } = player.data;
  const chart = player.chart("heatmap", `${player.data.models.indexOf(model)} ${signal.name}`);
  const sorted = player.orderOf(pass);
  const order = sorted.length === signal.values.width ? sorted : range(signal.values.width);
  const [from, to] = [pass.start, pass.start + pass.steps];
  const unitAt = (down) => order[Math.floor(down * order.length)];
  chart.feed({
    rows: [{ url: paint(signal, pass.steps, order, colours), left: from, right: to, top: 0, bottom: order.length }],
    extent: [0, order.length],
    labels: model.tokens,
    from,
    to,
    pick: (step, down) => player.go({ place: model.places[step], unit: unitAt(down) }),
    hover: (event, step, down) =>
      player.tip(event, [
        [...quoted(model.tokens[step]), ` · step ${step + 1} · unit ${unitAt(down)}`],
        [`${signal.name} = `, el("b", {}, format(valueAt(signal.values, step - from, unitAt(down)), 6))],
      ]),
  });
  const ends = signal.kind === "gate" ? ["0", "1"] : [`−${signal.limit}`, `${signal.limit}`];
  const title = el("h3", {}, el("span", {}, signal.name, signal.kind === "gate" ? " gate " : " ", el("em", {}, signal.symbol)),
    scaleKey(colours, signal.kind, ...ends));
  return {
    node: el("figure", { class: "heatmap", "data-signal": signal.name }, title,
      el("figcaption", { title: signal.meaning }, signal.meaning), chart.node),
    move() {
      const { step, unit } = player.view(model);
      const row = player.data.models.length === 1 ? order.indexOf(unit) : -9;
      chart.move({ step, row, backward: pass.direction === "backward" });
    },
  };
}

/** Each line has name, colour, and points: [place on the timeline, value]. */
function linesPanel(player, key, title, lines, { domain, whole, from = 0, to = player.data.labels.length }) {
  const chart = player.chart("lines", key);
  const rows = lines.flatMap(({ name, colour, dash = [], points }) =>
    points.filter(([, y]) => Number.isFinite(y)).map(([x, y]) => ({ x: x + 0.5, y, name, colour, dash: dash[1] ? dash : null })));
  const [low, high] = domain ?? rows.reduce(([a, b], { y }) => [Math.min(a, y), Math.max(b, y)], [Infinity, -Infinity]);
  const margin = (high - low) * 0.05 || 0.5;
  const { labels } = player.data;
  chart.feed({
    rows,
    extent: rows.length ? [low - margin, high + margin] : [0, 1],
    labels,
    from,
    to,
    whole,
    pick: (place) => player.go({ place }),
    hover: (event, place) =>
      player.tip(event, [
        [...quoted(labels[place]), ` · step ${place + 1}`],
        ...rows.filter(({ x }) => Math.floor(x) === place).map((row) => [swatch(row, row.name), el("b", {}, format(row.y, 6))]),
      ]),
  });
  return {
    node: el("figure", { class: `lines ${key}` }, el("h3", { title }, el("span", {}, title)),
      el("figcaption", {}, lines.map((line) => swatch(line, line.name))), chart.node),
    move: () => chart.move({ step: player.cursor.place, backward: player.backward }),
  };
}

const curvePoints = (model, curve) => Array.from(numbers(curve.values), (y, step) => [model.places[step], y]);

function predictionPanel(player) {
  const { models, series, colours } = player.data;
  const readouts = models.filter((model) => model.readout?.curves.length);
  if (!readouts.length) return null;
  const [{ readout }] = readouts;
  const lines =
    models.length > 1
      ? readouts.map((model) => {
          const { curves } = model.readout;
          const curve = curves.find(({ name }) => name === readout.curves[0].name) ?? curves[0];
          const name = curve.name === readout.curves[0].name ? model.name : `${model.name}: ${curve.name}`;
          return { ...model, name, points: curvePoints(model, curve) };
        })
      : readout.curves.map((curve, index) => ({
          name: curve.name,
          colour: [colours.positive, ...series][index % (series.length + 1)],
          points: curvePoints(models[0], curve),
        }));
  return linesPanel(player, "prediction", readout.title, lines, { domain: readout.domain, whole: true });
}

function unitPanels(player, model, pass, unit) {
  return ["gate", "state"].flatMap((kind) => {
    const lines = pass.signals.filter((signal) => signal.kind === kind).map((signal, index) => ({
      name: signal.name,
      colour: player.data.series[index + (kind === "gate" ? 3 : 0)],
      points: range(pass.steps).map((step) => [pass.start + step, valueAt(signal.values, step, unit)]),
    }));
    const options = { domain: kind === "gate" ? [0, 1] : null, from: pass.start, to: pass.start + pass.steps };
    return lines.length ? [linesPanel(player, kind, `Unit ${unit}: ${kind}s`, lines, options)] : [];
  });
}

/** The likeliest outputs at the cursor as bars, and the result as a whole. */
function outputPanel(player, model) {
  const { choices = [], summary = "" } = model.readout ?? {};
  if (!choices.length && !summary) return null;
  const bars = el("div", { class: "choices" });
  const short = summary && (model.tokens.length <= LONG || model.given == null || player.data.models.length > 1);
  return {
    node: el("div", { class: "output" }, choices.length > 0 && bars, short && el("bdi", { class: "summary", title: summary }, summary)),
    move() {
      const now = choices[player.view(model).step] ?? [];
      bars.replaceChildren(el("span", { class: "faint" }, now.length ? "likeliest" : ""), ...now.map(([label, chance]) =>
        el("span", { class: "choice", style: `--share:${chance * 100}%` }, el("bdi", {}, visible(label)), el("b", {}, format(chance)))));
    },
  };
}

function exploreLayout(player) {
  const [model] = player.data.models;
  const { pass, unit } = player.view(model);
  const which = `${model.passes.indexOf(pass)} ${player.cursor.order}`;
  const tokens = player.keep("tokens", "", () => [tokenRow(player, model, false), outputPanel(player, model)]);
  const cell = player.keep("cell", which, () => [cellCard(player, model, pass)]);
  const maps = player.keep("maps", which, () => pass.signals.map((signal) => heatmapPanel(player, model, pass, signal)));
  const curve = player.keep("curve", "", () => [predictionPanel(player)]);
  const lines = player.keep("unit", `${which} ${unit}`, () => unitPanels(player, model, pass, unit));
  maps.className = `maps of-${pass.signals.length}`;
  return () => [tokens, el("div", { class: "explore" }, cell,
    el("section", { class: "card charts" }, curve, maps, lines))];
}

function compareLayout(player) {
  const { models } = player.data;
  const tokens = player.keep("tokens", "", () => models.map((model) => tokenRow(player, model, true)));
  const curve = player.keep("curve", "", () => [predictionPanel(player)]);
  const columns = models.map((model, index) => {
    const { pass } = player.view(model);
    const column = player.keep(`model-${index}`, `${model.passes.indexOf(pass)} ${player.cursor.order}`, () => {
      const verdict = el("b", { class: "verdict" });
      const head = {
        node: el("header", {}, swatch(model, model.name), verdict),
        move: () => (verdict.textContent = model.readout?.verdicts[player.view(model).step] ?? ""),
      };
      const signals = [pass.signals.at(-1), ...pass.signals.slice(0, -1)]; // the hidden state first: all cells have one
      return [head, outputPanel(player, model), ...signals.map((signal) => heatmapPanel(player, model, pass, signal))];
    });
    column.className = "card model";
    return column;
  });
  return () => [tokens, curve, el("div", { class: "compare" }, columns)];
}
