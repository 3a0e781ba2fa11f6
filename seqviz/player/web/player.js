// The cursor, which outlives the data under it, and everything that follows it.

const ADDRESS = { step: "place", unit: "unit", layer: "layer" };
let active = null; // the player that the keys go to

class Player {
  constructor(parent, { address, cursor }) {
    this.address = address;
    this.cursor = { place: Infinity, unit: null, layer: null, direction: "forward", order: null, ...cursor };
    this.charts = new Map();
    this.slots = new Map();
    this.transport = transport(this);
    this.body = el("div");
    this.tooltip = el("div", { class: "tooltip", role: "tooltip" });
    this.root = el("div", { class: "player", tabindex: -1 }, this.transport.node, this.body, this.tooltip);
    this.root.onpointerout = () => this.tooltip.classList.remove("on");
    this.root.onpointerdown = () => (active = this);
    this.root.addEventListener("focusin", () => (active = this));
    this.press = (event) => active === this && this.transport.press(event);
    document.addEventListener("keydown", this.press);
    parent.append(this.root);
    active = this;
    if (address) this.readAddress();
  }

  /** New values for the same input leave the cursor where it is; a new input shows its end. */
  feed(data) {
    const inputOf = ({ labels, models: [model] }) => JSON.stringify(model.given == null ? labels : model.tokens.slice(0, model.given));
    if (this.data && inputOf(data) !== inputOf(this.data)) {
      this.transport.pause();
      this.cursor.place = Infinity;
    }
    if (this.data?.models.length !== data.models.length) this.arranged = false;
    this.data = data;
    this.root.style.setProperty("--gate", data.colours.gate);
    for (const slot of this.slots.values()) Object.assign(slot, { key: null, panels: [] });
    this.transport.feed();
    this.go({});
    // The charts take what the tokens leave of the first screen.
    const above = this.transport.node.offsetHeight + this.slots.get("tokens").node.offsetHeight;
    this.root.style.setProperty("--above", `${above}px`);
  }

  go(change) {
    Object.assign(this.cursor, change);
    this.cursor.place = clamp(this.cursor.place, 0, this.data.labels.length - 1);
    this.views = new Map();
    this.backward = this.view(this.data.models[0]).pass.direction === "backward";
    const arrange = (this.data.models.length === 1 ? exploreLayout : compareLayout)(this);
    if (!this.arranged) this.body.replaceChildren(...arrange());
    this.arranged = true;
    for (const slot of this.slots.values()) for (const panel of slot.panels) panel.move();
    this.transport.move();
    clearTimeout(this.pending);
    if (this.address) this.pending = setTimeout(() => this.writeAddress(), 200);
  }

  /** What the cursor means for one model: its step, the pass to show there, and the unit to follow. */
  view(model) {
    if (!this.views.has(model)) {
      const { place, layer, direction, unit } = this.cursor;
      const step = stepAt(model, place);
      const rows = passRows(model.passes).filter((row) => row.some((pass) => covers(pass, Math.max(step, 0))));
      const facing = (pass) => pass.direction === direction;
      const row =
        rows.find((row) => row.some((pass) => pass.layer === layer && facing(pass))) ??
        rows.findLast((row) => row.some(facing)) ?? rows.at(-1) ?? model.passes;
      const pass = row.find((pass) => covers(pass, step)) ?? row[0];
      const valid = unit != null && unit < Math.max(...pass.signals.map((signal) => signal.values.width));
      this.views.set(model, { step, pass, unit: valid ? unit : pass.unit });
    }
    return this.views.get(model);
  }

  orderOf(pass) {
    return pass.orders[this.cursor.order] ?? Object.values(pass.orders)[0];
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

  chart(kind, name) {
    const key = `${kind} ${name}`;
    if (!this.charts.has(key)) this.charts.set(key, new Chart(this.data.specs[kind], kind === "lines" ? 28 : 8));
    return this.charts.get(key);
  }

  tip(event, lines) {
    this.tooltip.replaceChildren(...lines.filter(Boolean).map((line) => el("div", {}, line)));
    this.tooltip.classList.add("on");
    const box = this.root.getBoundingClientRect();
    const left = Math.min(event.clientX - box.left + 14, box.width - this.tooltip.offsetWidth);
    const below = event.clientY + 18 + this.tooltip.offsetHeight < Math.min(innerHeight, box.bottom);
    const top = event.clientY - box.top + (below ? 18 : -this.tooltip.offsetHeight - 10);
    this.tooltip.style.translate = `${left}px ${top}px`;
  }

  readAddress() {
    const query = new URLSearchParams(location.search);
    for (const [name, field] of Object.entries(ADDRESS))
      if (/^\d+$/.test(query.get(name))) this.cursor[field] = Number(query.get(name));
    if (query.get("direction") === "backward") this.cursor.direction = "backward";
  }

  writeAddress() {
    const url = new URL(location.href);
    const fields = { ...ADDRESS, direction: "direction" };
    for (const [name, field] of Object.entries(fields)) {
      const value = this.cursor[field];
      if (value == null || value === "forward") url.searchParams.delete(name);
      else url.searchParams.set(name, value);
    }
    history.replaceState(history.state, "", url);
  }

  destroy() {
    this.transport.pause();
    clearTimeout(this.pending);
    document.removeEventListener("keydown", this.press);
    for (const chart of this.charts.values()) chart.destroy();
    this.root.remove();
  }
}

/** Draws `data` in `parent`, or redraws the player that is there. Returns what takes it down. */
function showPlayer(parent, data, options = {}) {
  const show = () => (parent.player ??= new Player(parent, options)).feed(data);
  if (window.vegaEmbed) show();
  else window.addEventListener("vega-ready", show, { once: true });
  return () => {
    window.removeEventListener("vega-ready", show);
    parent.player?.destroy();
    parent.player = null;
  };
}
