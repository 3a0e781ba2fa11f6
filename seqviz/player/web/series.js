// Lines under the cursor: the prediction, a forecast, the input's channels, and one unit's signals.

const NAMES_WIDTH = 128; // of the channels' names; the prediction above leaves as much, so that their cursors line up

function extentOf(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

/** A line has name, colour, dash, and points: [place on the timeline, value]. With `gaps`, a NaN breaks it. */
function lineRows({ name, colour, dash, points, gaps }, first, span) {
  return points
    .filter(([x, y]) => x >= first - 1 && x <= first + span && (gaps || Number.isFinite(y)))
    .map(([x, y]) => ({ x: x + 0.5, y: Number.isFinite(y) ? y : null, name, colour, dash: dash?.[1] ? dash : null }));
}

function feedLines(player, chart, lines, { domain, values = (line) => line.points, ...source }) {
  const [low, high] = domain ?? extentOf(lines.flatMap(({ points }) => points.map(([, y]) => y)));
  const margin = (high - low) * 0.05 || 0.5;
  const digits = longest([low, high].map((end) => Math.min(Math.abs(end), 99999).toFixed(clamp(1 - Math.floor(Math.log10(high - low || 1)), 0, 8))));
  const { labels, models } = player.data;
  chart.feed({
    ...player.axisOf(models[0]),
    labels,
    rows: (first, span) => lines.flatMap((line) => lineRows(line, first, span)),
    extent: [low - margin, high + margin],
    left: Math.max(30, 12 + LETTER_WIDTH * digits),
    from: 0,
    to: labels.length,
    pick: (step) => player.go({ step }),
    hover: (event, place) =>
      player.tip(event, [
        place < labels.length ? stepName({ ...models[0], tokens: labels }, place) : `${place + 1 - labels.length} after the last step`,
        ...lines.map((line) => [line, values(line).find(([x]) => x === place)?.[1]])
          .filter(([, y]) => Number.isFinite(y)).map(([line, y]) => [swatch(line, line.name), el("b", {}, exact(y))]),
      ]),
    ...source,
  });
}

function linesPanel(player, key, title, lines, source, cursor = () => ({})) {
  const chart = player.chart("lines", key);
  feedLines(player, chart, lines, source);
  return {
    node: el("figure", { class: `lines ${key}`, "data-panel": key === "prediction" ? key : "one unit" },
      el("header", {}, el("h3", { title }, title), el("figcaption", {}, lines.map((line) => swatch(line, line.name)))), chart.node),
    move: () => chart.move({ step: player.place, backward: player.backward, ...cursor() }),
  };
}

/** The steps, and after them those that are forecast. */
function timeline({ labels, prediction }) {
  const ahead = range(prediction?.forecast?.values.shape[1] ?? 0, 1).map((k) => `+${k}`);
  return { labels: [...labels, ...ahead], to: labels.length + ahead.length };
}

function predictionPanel(player) {
  const { prediction, models } = player.data;
  if (!prediction) return null;
  const { title, domain, forecast } = prediction;
  const lines = prediction.lines.map((line) => ({
    ...line,
    points: Array.from(line.values.numbers, (y, step) => [line.places[step], y]),
  }));
  const frame = { domain, whole: true, ...(models[0].channels.length > 0 && { left: NAMES_WIDTH }) };
  if (!forecast) return linesPanel(player, "prediction", title, lines, frame);
  const horizon = forecast.values.shape[1];
  const ahead = { ...forecast, points: [] };
  const path = () => [lines[0].points[player.place], ...range(horizon).map((k) => [player.place + 1 + k, valueAt(forecast.values, player.place, k)])];
  const source = {
    ...frame,
    ...timeline(player.data),
    values: (line) => (line === ahead ? path().slice(1) : line.points),
  };
  const cursor = () => ({ read: true, ahead: lineRows({ ...ahead, points: path() }, 0, Infinity) });
  const panel = linesPanel(player, "prediction", title, [...lines, ahead], source, cursor);
  panel.node.classList.add("forecast");
  return panel;
}

/** Each named input in a lane of its own, scaled to fill it, with its value at the cursor. */
function channelsPanel(player, model) {
  const { channels } = model;
  if (!channels.length) return null;
  const chart = player.chart("lines", "channels");
  const lines = channels.map(({ name, values: { numbers } }, lane) => {
    const [low, high] = extentOf(numbers);
    const place = (y) => channels.length - lane - 0.88 + 0.76 * (high > low ? (y - low) / (high - low) : 0.5 + 0 * y);
    const real = Array.from(numbers, (y, step) => [model.places[step], y]);
    return { name, colour: player.data.series[lane % 6], gaps: true, real, points: real.map(([x, y]) => [x, place(y)]) };
  });
  const lanes = { extent: [0, channels.length], numbered: false, left: NAMES_WIDTH, ...timeline(player.data), whole: channels.length * model.tokens.length <= 6000 };
  feedLines(player, chart, lines, { ...lanes, values: (line) => line.real });
  const readings = channels.map(() => el("b"));
  const names = el("div", { class: "names", style: `width:${NAMES_WIDTH}px` }, lines.map((line, lane) => el("div", {}, swatch({}, line.name), readings[lane])));
  return {
    node: el("figure", { class: "channels", "data-panel": "inputs", style: `--lanes:${channels.length}` },
      el("h3", {}, "Inputs ", faint("each on its own scale")), el("div", { class: "lanes" }, el("div", {}, names, chart.node))),
    move() {
      const step = Math.max(0, player.view(model).step);
      channels.forEach(({ values }, lane) => {
        const value = values.numbers[step];
        readings[lane].textContent = Number.isNaN(value) ? "gap" : brief(value);
      });
      chart.move({ step: player.place, backward: player.backward });
    },
  };
}

function unitPanels(player, model, pass, unit, column) {
  const { series } = player.data;
  return ["gate", "state"].flatMap((kind) => {
    const signals = pass.signals.filter((signal) => signal.kind === kind && !signal.across);
    const lines = signals.map((signal, index) => ({
      name: signal.name,
      colour: series[(index + (kind === "gate" ? 3 : 0)) % series.length],
      points: range(pass.steps).map((step) => [pass.start + step, valueAt(pass.values[signal.name], step, unit, column)]),
    }));
    const shares = kind === "gate" && lines.every(({ points }) => points.every(([, y]) => !(y < 0 || y > 1)));
    const source = { domain: shares ? [0, 1] : null, from: pass.start, to: pass.start + pass.steps };
    return lines.length ? [linesPanel(player, kind, pass.orders.number.length > 1 ? `Unit ${unit}: ${kind}s` : kind === "gate" ? "Gates" : "States", lines, source)] : [];
  });
}
