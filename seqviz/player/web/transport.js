// First, back, play, next, last, the slider and the keys.

const ICONS = {
  first: "M5 5h2.5v14H5zM19 5v14L9 12z",
  back: "M15.5 4.5 17 6l-6 6 6 6-1.5 1.5L8 12z",
  play: "M8 5v14l11-7z",
  pause: "M7 5h3.5v14H7zM13.5 5H17v14h-3.5z",
  next: "M8.5 4.5 7 6l6 6-6 6 1.5 1.5L16 12z",
  last: "M16.5 5H19v14h-2.5zM5 5v14l10-7z",
};

function setIcon(button, name, label) {
  if (button.title === label) return;
  button.innerHTML = `<svg viewBox="0 0 24 24" aria-hidden="true"><path d="${ICONS[name]}"/></svg>`;
  button.title = label;
  button.setAttribute("aria-label", label);
}

function transport(player) {
  const last = () => player.data.labels.length - 1;
  const shift = (by) => player.go({ place: player.cursor.place + by });
  let timer = null;
  const pause = () => {
    timer = clearInterval(timer) ?? null;
    setIcon(buttons.play, "play", "Play");
  };
  const play = () => {
    const ends = () => (player.backward ? [last(), 0] : [0, last()]);
    if (player.cursor.place === ends()[1]) player.go({ place: ends()[0] });
    timer = setInterval(() => {
      shift(player.backward ? -1 : 1);
      if (player.cursor.place === ends()[1]) pause();
    }, clamp(12000 / (last() + 1), 90, 800));
    setIcon(buttons.play, "pause", "Pause");
  };
  const actions = {
    first: () => (pause(), player.go({ place: 0 })),
    back: () => (pause(), shift(-1)),
    play: () => (timer ? pause() : play()),
    next: () => (pause(), shift(1)),
    last: () => (pause(), player.go({ place: last() })),
  };
  const buttons = {};
  for (const [name, onclick] of Object.entries(actions)) {
    buttons[name] = el("button", { class: name, onclick });
    setIcon(buttons[name], name, name[0].toUpperCase() + name.slice(1));
  }
  const slider = el("input", { type: "range", min: 0, "aria-label": "Step" });
  slider.oninput = () => (pause(), player.go({ place: slider.valueAsNumber }));
  const count = el("span", { class: "count" });
  const verdict = el("b", { class: "verdict" });
  const tint = el("span", { class: "tint" });
  const order = el("select", { "aria-label": "Order of units", onchange: () => player.go({ order: order.value }) });

  function follow(by) {
    const { pass, unit } = player.view(player.data.models[0]);
    const units = player.orderOf(pass);
    player.go({ unit: units[clamp(units.indexOf(unit) + by, 0, units.length - 1)] });
  }

  return {
    node: el("div", { class: "transport" }, el("div", { class: "buttons" }, Object.values(buttons)), slider, count, verdict, tint, order),
    pause,
    /** Keys work anywhere on the page, except where a control has its own use for them. */
    press(event) {
      const target = event.composedPath()[0];
      const inside = player.root.contains(target);
      const busy = inside ? "select" : "input, textarea, select, canvas, [role], [contenteditable]";
      if (event.altKey || event.ctrlKey || event.metaKey || target.matches?.(busy)) return;
      const pressable = target.matches?.("button, a, summary") && !(inside && target.closest(".buttons"));
      const keys = { ArrowLeft: actions.back, ArrowRight: actions.next, " ": !pressable && actions.play };
      if (inside) Object.assign(keys, { Home: actions.first, End: actions.last, ArrowUp: () => follow(-1), ArrowDown: () => follow(1) });
      if (!keys[event.key]) return;
      event.preventDefault();
      keys[event.key]();
    },
    feed() {
      const { models, colours } = player.data;
      const names = Object.keys(models[0].passes.at(-1).orders);
      if (names.join() !== [...order.options].map((option) => option.value).join())
        order.replaceChildren(...names.map((name) => el("option", { value: name }, `Units by ${name}`)));
      order.value = names.includes(player.cursor.order) ? player.cursor.order : names[0];
      slider.max = last();
      const longest = (models[0].readout?.verdicts ?? []).reduce((most, text) => Math.max(most, text.length), 0);
      verdict.style.width = `${Math.min(longest, 28) * 0.52 + 1}em`;
      tint.replaceChildren(models[0].readout ? scaleKey(colours, "state", ...models[0].readout.tint_key) : "");
    },
    move() {
      const { models, labels } = player.data;
      const { place } = player.cursor;
      slider.value = place;
      slider.setAttribute("aria-valuetext", `step ${place + 1}: ${labels[place]}`);
      count.textContent = `step ${place + 1} of ${labels.length}`;
      verdict.textContent = models.length === 1 ? (models[0].readout?.verdicts[place] ?? "") : "";
    },
  };
}
