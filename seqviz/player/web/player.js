// The cursor, which outlives the data under it, and everything that follows it.

const START = { step: null, unit: null, layer: null, direction: null, order: null }; // null is the default
const ASK_AGAIN = 20000; // ms; Streamlit can drop a request that meets another
let active = null; // the player that the keys go to

class Player {
  constructor(parent) {
    this.cursor = { ...START, column: 0 };
    this.charts = new Map();
    this.slots = new Map();
    this.root = el("div", { class: "player", tabindex: -1 });
    this.transport = transport(this);
    this.presenter = presenter(this);
    this.tour = tour(this);
    this.body = el("div", { class: "stage" });
    this.tooltip = el("div", { class: "tooltip", role: "tooltip" });
    this.root.append(el("div", { class: "screen" }, this.transport.node, this.body, this.presenter.node), this.tour.node, this.tooltip);
    this.root.onpointerout = () => this.tooltip.classList.remove("on");
    this.root.onpointerdown = () => (active = this);
    this.root.addEventListener("focusin", () => (active = this));
    this.listening = new AbortController();
    const { signal } = this.listening;
    document.addEventListener("keydown", (event) => active === this && this.transport.press(event), { signal });
    document.addEventListener("keyup", (event) => this.takeKeys(event), { signal });
    addEventListener("resize", this.presenter.fit, { signal });
    parent.append(this.root);
    active = this;
  }

  /**
   * New values for the same input leave the cursor where it is; a new input shows its end.
   *
   * Options: `cursor` is taken up at first and whenever `stamp` changes. A page's main player `reports` its cursor,
   * takes the keys from the input `box`, and ends its tour at `learn`. It may open presenting a `panel`.
   * Data that is only a `part` names its `input` and the step that it lies `around`.
   */
  feed(data, options) {
    const first = !this.data;
    const changed = (aspect) => !first && JSON.stringify(aspect(data)) !== JSON.stringify(aspect(this.data));
    const asked = { ...START, ...options.cursor };
    const before = JSON.stringify(this.cursor);
    const otherLayers = changed(({ models }) => models[0].passes.map((pass) => pass.label));
    const sameLayer = asked.layer === this.cursor.layer && asked.direction === this.cursor.direction;
    if (first || options.stamp !== this.options.stamp) Object.assign(this.cursor, asked);
    else if (changed(({ labels, models: [model] }) => (model.given == null ? labels : model.tokens.slice(0, model.given))))
      this.cursor.step = options.reports ? null : asked.step;
    if (otherLayers && sameLayer) Object.assign(this.cursor, { layer: null, direction: null });
    const moved = JSON.stringify(this.cursor) !== before;
    if (moved) this.transport.pause();
    if (changed(({ models }) => models.length)) this.rearrange();
    Object.assign(this, { data, options });
    this.root.ariaBusy = Boolean(data.part);
    for (const name of ["gate", "edit"]) this.root.style.setProperty(`--${name}`, data.colours[name]);
    for (const slot of this.slots.values()) Object.assign(slot, { key: null, panels: [] });
    this.transport.feed();
    this.move({});
    // The charts take what the tokens leave of the first screen.
    const above = this.transport.node.offsetHeight + this.slots.get("tokens").node.offsetHeight;
    this.root.style.setProperty("--above", `${above}px`);
    if (moved && Object.keys(START).some((name) => this.cursor[name] !== asked[name])) this.report();
    if (first) this.welcome();
  }

  welcome() {
    const { panel, learn } = this.options;
    if (panel) this.presenter.show(panel);
    if (!learn || this.data.models.length > 1 || !firstVisit()) return;
    this.tour.offer();
    if (!calm() && this.cursor.step == null && this.data.labels.length <= LONG) this.transport.play(false);
  }

  /** A move of the person's own. */
  go(change) {
    if ("step" in change || "direction" in change) this.transport.pause();
    this.move(change);
    this.report();
  }

  move(change) {
    Object.assign(this.cursor, change);
    this.place = clamp(this.cursor.step ?? Infinity, 0, this.data.labels.length - 1);
    if (this.cursor.step != null) this.cursor.step = this.place;
    this.views = new Map();
    this.backward = this.view(this.data.models[0]).pass.direction === "backward";
    const arrange = (this.data.models.length === 1 ? exploreLayout : compareLayout)(this);
    if (!this.body.hasChildNodes()) this.body.append(...arrange());
    this.presenter.move();
    // Until the rest of a long input has come, only steps near the one that its first part lies around are shown.
    this.root.classList.toggle("waiting", Boolean(this.data.part) && Math.abs(this.place - this.options.around) > 8);
    for (const slot of this.slots.values()) for (const panel of slot.panels) panel.move();
    this.transport.move();
  }

  report() {
    if (!this.options.reports) return;
    const { column, direction, ...cursor } = this.cursor;
    dispatchEvent(new CustomEvent("seqviz-cursor", { detail: { ...cursor, direction: direction === "backward" ? direction : null } }));
  }

  /** Once a sentence is entered, the arrow keys step through it. */
  takeKeys({ key, target, ctrlKey, metaKey }) {
    const entered = key === "Enter" && (target.matches("input") || (target.matches("textarea") && (ctrlKey || metaKey)));
    if (entered && this.options.box && target.closest(this.options.box)) this.root.focus({ preventScroll: true });
  }

  /** What the cursor means for one model: its step, the pass to show there, and the unit and column to follow. */
  view(model) {
    if (!this.views.has(model)) {
      const { layer, direction, unit, column } = this.cursor;
      const step = stepAt(model, this.place);
      const rows = passRows(model.passes).filter((row) => row.some((pass) => covers(pass, Math.max(step, 0))));
      const facing = (pass) => pass.direction === (direction ?? "forward");
      const row =
        rows.find((row) => row.some((pass) => pass.layer === layer && facing(pass))) ??
        rows.findLast((row) => row.some(facing)) ?? rows.at(-1) ?? model.passes;
      const pass = row.find((pass) => covers(pass, step)) ?? row[0];
      const within = (index, axis) => index != null && pass.signals.some(({ name }) => index < pass.values[name].shape[axis]);
      this.views.set(model, { step, pass, unit: within(unit, 1) ? unit : pass.unit, column: within(column, 2) ? column : 0 });
    }
    return this.views.get(model);
  }

  orderOf(pass) {
    return Object.hasOwn(pass.orders, this.cursor.order) ? pass.orders[this.cursor.order] : Object.values(pass.orders)[0];
  }

  /** A chart's labels. Times and step numbers need not all be shown. */
  axisOf(model) {
    return { labels: model.tokens, sparse: model.counted || model.channels.length > 0 };
  }

  /** A place on the page whose panels are rebuilt only when `key` changes or new data arrives. */
  keep(name, key, build) {
    if (!this.slots.has(name)) this.slots.set(name, { node: el("div", { class: `slot-${name}` }), key: null });
    const slot = this.slots.get(name);
    if (slot.key !== key) {
      Object.assign(slot, { key, panels: build().filter(Boolean) });
      slot.node.replaceChildren(...slot.panels.map((panel) => panel.node));
    }
    return slot.node;
  }

  rearrange() {
    this.body.replaceChildren();
    this.slots.clear();
  }

  chart(kind, name) {
    const key = `${kind} ${name}`;
    if (!this.charts.has(key)) this.charts.set(key, new Chart(kind));
    return this.charts.get(key);
  }

  tip(event, lines) {
    if (event.pointerType === "touch") return;
    this.tooltip.replaceChildren(...lines.filter(Boolean).map((line) => el("div", {}, line)));
    this.tooltip.classList.add("on");
    const box = this.root.getBoundingClientRect();
    const left = Math.min(event.clientX - box.left + 14, box.width - this.tooltip.offsetWidth);
    const below = event.clientY + 18 + this.tooltip.offsetHeight < Math.min(innerHeight, box.bottom);
    const top = event.clientY - box.top + (below ? 18 : -this.tooltip.offsetHeight - 10);
    this.tooltip.style.translate = `${left}px ${top}px`;
  }

  destroy() {
    this.transport.pause();
    this.listening.abort();
    for (const chart of this.charts.values()) chart.destroy();
    this.root.remove();
  }
}

/** Draws packed data in `parent`, or redraws the player that is there. Returns what takes it down. */
function showPlayer(parent, bytes, askForRest) {
  const { options, ...data } = unpack(bytes);
  const show = () => {
    (parent.player ??= new Player(parent)).feed(data, options);
    clearInterval(parent.asking);
    if (!data.part) return;
    const ask = () => askForRest(options.input);
    requestAnimationFrame(() => setTimeout(ask));
    parent.asking = setInterval(ask, ASK_AGAIN);
  };
  if (window.seqvizVega) show();
  else window.addEventListener("vega-ready", show, { once: true });
  return () => {
    window.removeEventListener("vega-ready", show);
    clearInterval(parent.asking);
    parent.player?.destroy();
    parent.player = null;
  };
}
