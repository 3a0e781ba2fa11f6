// Feeds the Altair charts and moves their cursor.

const MIN_STEP_WIDTH = 5; // pixels: longer inputs are shown a window at a time
const EMBED = { renderer: "svg", actions: false, defaultStyle: false, tooltip: false, hover: false };
const compiled = new Map(); // each kind of chart as Vega, so that only the first of a kind is compiled

async function embed(node, spec) {
  const key = JSON.stringify(spec);
  if (compiled.has(key)) return (await vegaEmbed(node, await compiled.get(key), EMBED)).view;
  const first = vegaEmbed(node, spec, EMBED);
  compiled.set(key, first.then(({ vgSpec }) => vgSpec));
  return (await first).view;
}

class Chart {
  constructor(spec, left) {
    this.left = left;
    this.canvas = el("div", { class: "canvas" });
    this.node = el("div", { class: "plot" }, this.canvas);
    this.ready = embed(this.canvas, spec).then((view) => {
      this.view = view;
      this.draw();
    });
    this.first = 0;
    this.size = [0, 0];
    this.observer = new ResizeObserver(() => {
      this.size = [this.node.clientWidth, this.node.clientHeight];
      this.draw();
    });
    this.observer.observe(this.node);
    this.node.onpointermove = (event) => this.layout && this.source.hover(event, ...this.locate(event));
    this.node.onpointerdown = (event) => this.layout && this.source.pick(...this.locate(event));
  }

  /** `source` has rows, extent, labels, from, to, whole, hover(event, step, y) and pick(step, y). */
  feed(source) {
    this.source = source;
    this.layout = null;
  }

  /** `cursor` has step, backward, and for a heatmap the followed row. */
  move(cursor) {
    this.cursor = cursor;
    this.draw();
  }

  draw() {
    if (!this.view || !this.cursor) return;
    const { from, to, whole, labels } = this.source;
    const { step, backward, row = -9 } = this.cursor;
    const width = this.size[0] - this.left - 2;
    if (width <= 0) return;
    const span = whole ? to - from : clamp(Math.floor(width / MIN_STEP_WIDTH), 1, to - from);
    if (step < this.first || step >= this.first + span) this.first = step - Math.floor(span * (backward ? 0.8 : 0.2));
    this.first = clamp(this.first, from, to - span);
    const layout = [...this.size, this.first, span].join();
    if (layout !== this.layout) this.arrange(width, span, labels);
    this.layout = layout;
    this.view.signal("cursor", step).signal("row", row);
    this.view.signal("unread", backward ? [from, Math.max(from, step)] : [Math.min(to, step + 1), to]).run();
  }

  /** Tokens along the axis where they fit, upright or turned; otherwise step numbers. */
  arrange(width, span, labels) {
    const shown = labels.slice(this.first, this.first + span).map(visible);
    const longest = Math.max(...shown.map((label) => label.length));
    const room = width / span;
    const upright = longest * 5.6 <= room;
    const named = upright || room >= 10;
    const every = named ? 1 : [5, 10, 20, 50, 100, 200, 500, 1000, 2000].find((count) => count * room >= 40) ?? 5000;
    const ticks = range(span).map((index) => this.first + index).filter((step) => (step + 1) % every === 0);
    const bottom = upright || !named ? 20 : Math.min(46, 10 + longest * 5);
    this.span = span;
    const inView = ({ x }) => x === undefined || (x > this.first - 1 && x < this.first + span + 1);
    this.view
      .data("values", this.source.rows.filter(inView).map((row) => ({ ...row })))
      .signal("extent", this.source.extent)
      .signal("labels", labels.map((label, step) => (named ? visible(label) : String(step + 1))))
      .signal("ticks", ticks.map((step) => step + 0.5))
      .signal("angle", upright || !named ? 0 : room >= 16 ? -45 : -90)
      .signal("shown", [this.first, this.first + span])
      .width(width)
      .height(this.size[1] - bottom - 4)
      .padding({ left: this.left, top: 4, right: 2, bottom });
  }

  /** The step under the pointer, and how far down the plot it is, from 0 to 1. */
  locate(event) {
    const box = this.node.getBoundingClientRect();
    const across = (event.clientX - box.left - this.left) / this.view.width();
    const down = (event.clientY - box.top - 4) / this.view.height();
    return [this.first + clamp(Math.floor(across * this.span), 0, this.span - 1), clamp(down, 0, 0.9999)];
  }

  destroy() {
    this.observer.disconnect();
    this.ready.then(() => this.view.finalize());
  }
}

/** One pixel for each step and unit, as an image address. */
function paint(signal, steps, order, colours) {
  const canvas = el("canvas", { width: steps, height: order.length });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const image = context.createImageData(steps, order.length);
  const values = numbers(signal.values);
  const [low, high] = [-1, 1].map((value) => channels(colours[hueOf(signal.kind, value)]));
  order.forEach((unit, row) => {
    for (let step = 0, at = row * steps * 4; step < steps; step++, at += 4) {
      const value = values[step * signal.values.width + unit];
      const hue = value < 0 ? low : high;
      for (let channel = 0; channel < 3; channel++) image.data[at + channel] = hue[channel];
      image.data[at + 3] = (255 * Math.abs(value)) / signal.limit;
    }
  });
  context.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
