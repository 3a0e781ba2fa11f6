// Feeds the Altair charts and moves their cursor.

const MIN_STEP_WIDTH = 5; // pixels: longer inputs are shown a window at a time
const MIN_LABELLED_ROW = 10.5;
const LETTER_WIDTH = 6;
const EMBED = { mode: "vega", renderer: "svg", actions: false, defaultStyle: false, tooltip: false, hover: false };

class Chart {
  constructor(kind) {
    const canvas = el("div", { class: "canvas" });
    this.node = el("div", { class: "plot" }, canvas);
    this.ready = seqvizVega.embed(canvas, seqvizVega.specs[kind], EMBED).then(({ view }) => {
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
    this.node.onclick = (event) => this.layout && this.source.pick(...this.locate(event)); // a swipe is no click
  }

  /**
   * `source` has labels, from, to, extent, rows(first, span), hover(event, step, down) and pick(step, down).
   * It may have marks, rowLabels, left (a margin), whole (never a window), sparse (labels that may be skipped) and numbered.
   */
  feed(source) {
    this.source = source;
    this.layout = null;
  }

  /** `cursor` has step. It may have backward, read (nothing is dimmed), row, and ahead (a forecast's rows). */
  move(cursor) {
    this.cursor = cursor;
    this.draw();
  }

  draw() {
    if (!this.view || !this.cursor || this.size[0] < 40) return;
    const { from, to, whole } = this.source;
    const { step, backward, read, row = -9, ahead } = this.cursor;
    const span = whole ? to - from : clamp(Math.floor((this.size[0] - 10) / MIN_STEP_WIDTH), 1, to - from);
    if (step < this.first || step >= this.first + span) this.first = step - Math.floor(span * (backward ? 0.8 : 0.2));
    this.first = clamp(this.first, from, to - span);
    const layout = [...this.size, this.first, span].join();
    if (layout !== this.layout) this.arrange(span);
    this.layout = layout;
    if (ahead) this.view.data("ahead", ahead);
    const unread = read ? [to, to] : backward ? [from, Math.max(from, step)] : [Math.min(to, step + 1), to];
    this.view.signal("cursor", step).signal("row", row).signal("unread", unread).run();
  }

  arrange(span) {
    const { rows, extent, marks, rowLabels = [], numbered = true } = this.source;
    const labelled = rowLabels.length * MIN_LABELLED_ROW <= this.size[1] - 24 ? rowLabels : [];
    this.left = this.source.left ?? 8 + Math.min(76, LETTER_WIDTH * longest(labelled));
    this.span = span;
    const width = this.size[0] - this.left - 2;
    const { ticks, labels, angle, bottom } = this.axis(width / span);
    if (marks) this.view.data("marks", marks.map((mark) => ({ ...mark })));
    else this.view.data("ahead", []);
    const signals = { extent, labels, ticks, angle, numbered, rowLabels: labelled, shown: [this.first, this.first + span] };
    for (const [name, value] of Object.entries(signals)) this.view.signal(name, value);
    this.view
      .data("values", rows(this.first, span))
      .signal("rowTicks", range(labelled.length, 0.5))
      .width(width)
      .height(this.size[1] - bottom - 4)
      .padding({ left: this.left, top: 4, right: 2, bottom });
  }

  /** Tokens along the axis where they fit, upright or turned; otherwise step numbers, or some of the labels. */
  axis(room) {
    const steps = range(this.span, this.first);
    const tokens = steps.map((step) => visible(this.source.labels[step]));
    const { sparse } = this.source;
    const widest = longest(tokens) * 5.6;
    const turned = widest > room && room >= 10 && !sparse;
    const all = widest <= room || turned;
    const needed = sparse ? widest + 14 : 40;
    const every = all ? 1 : [2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000].find((count) => count * room >= needed) ?? 5000;
    const dates = steps.filter((_, index) => !/[:+]/.test(tokens[index])); // among times of day, these say most
    const timed = sparse && !all && dates.length > 1 && tokens.some((token) => token.includes(":"));
    const stride = Math.ceil(needed / ((dates[1] - dates[0]) * room));
    const ticks = timed ? dates.filter((_, index) => index % stride === 0) : steps.filter((step) => (step + 1) % every === 0);
    return {
      ticks: ticks.map((step) => step + 0.5),
      labels: all || sparse ? tokens : steps.map((step) => String(step + 1)),
      angle: !turned ? 0 : room >= 16 ? -45 : -90,
      bottom: turned ? Math.min(46, 10 + longest(tokens) * 5) : 20,
    };
  }

  /** The step under the pointer, and how far down the plot it is, from 0 to 1. */
  locate(event) {
    const box = this.node.getBoundingClientRect();
    const zoom = box.width / this.size[0];
    const across = ((event.clientX - box.left) / zoom - this.left) / this.view.width();
    const down = ((event.clientY - box.top) / zoom - 4) / this.view.height();
    return [this.first + clamp(Math.floor(across * this.span), 0, this.span - 1), clamp(down, 0, 0.9999)];
  }

  destroy() {
    this.observer.disconnect();
    this.ready.then(() => this.view.finalize());
  }
}

const longest = (texts) => texts.reduce((most, text) => Math.max(most, text.length), 0);

/** A heatmap's one row of data: the steps in view as an image, with a pixel for each `share(step, row)` from -1 to 1. */
function paint(colours, kind, height, share) {
  const [low, high] = [-1, 1].map((value) => rgb(colours[hueOf(kind, value)]));
  return (first, span) => {
    const canvas = el("canvas", { width: span, height });
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const pixels = context.createImageData(span, height);
    for (let row = 0, at = 0; row < height; row++)
      for (let step = first; step < first + span; step++, at += 4) {
        const value = share(step, row);
        const hue = value < 0 ? low : high;
        for (let channel = 0; channel < 3; channel++) pixels.data[at + channel] = hue[channel];
        pixels.data[at + 3] = 255 * Math.abs(value);
      }
    context.putImageData(pixels, 0, 0);
    const image = { src: canvas.toDataURL(), width: span, height, complete: true };
    return [{ image, left: first, right: first + span, top: 0, bottom: height }];
  };
}
