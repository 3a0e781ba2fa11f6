// First, back, play, next, last, the slider and the keys.

const ICONS = {
  first: "M5 5h2.5v14H5zM19 5v14L9 12z",
  back: "M15.5 4.5 17 6l-6 6 6 6-1.5 1.5L8 12z",
  play: "M8 5v14l11-7z",
  pause: "M7 5h3.5v14H7zM13.5 5H17v14h-3.5z",
  next: "M8.5 4.5 7 6l6 6-6 6 1.5 1.5L16 12z",
  last: "M16.5 5H19v14h-2.5zM5 5v14l10-7z",
  present: "M3 4h18v12h-8v2l3.5 2-1 1.6L12 19.7l-3.5 1.9-1-1.6L11 18v-2H3zm2 2v8h14V6z",
};

function setIcon(button, name, label, key) {
  if (button.ariaLabel === label) return button;
  button.innerHTML = `<svg viewBox="0 0 24 24" aria-hidden="true"><path fill-rule="evenodd" d="${ICONS[name]}"/></svg>`;
  button.title = `${label} (${key})`;
  button.setAttribute("aria-label", label);
  return button;
}

function transport(player) {
  const last = () => player.data.labels.length - 1;
  let timer = null;
  const pause = () => {
    timer = clearInterval(timer) ?? null;
    setIcon(buttons.play, "play", "Play", "Space");
  };

  /** A backward pass plays from its last step to its first. What plays by itself is not `reported` to the page. */
  function play(reported) {
    const [model] = player.data.models;
    const { start, steps } = player.view(model).pass;
    const [from, to, by] = player.backward ? [model.places[start + steps - 1], model.places[start], -1] : [0, last(), 1];
    const ended = () => (to - player.place) * by <= 0;
    if (ended()) player.move({ step: from });
    timer = setInterval(() => {
      if (!ended()) player.move({ step: player.place + by });
      if (ended()) pause();
      if (reported) player.report();
    }, clamp(12000 / (last() + 1), 90, 800));
    setIcon(buttons.play, "pause", "Pause", "Space");
  }

  const actions = {
    first: () => player.go({ step: 0 }),
    back: () => player.go({ step: player.place - 1 }),
    play: () => (timer ? (pause(), player.report()) : play(true)),
    next: () => player.go({ step: player.place + 1 }),
    last: () => player.go({ step: last() }),
  };
  const buttons = {};
  for (const [name, key] of Object.entries({ first: "Home", back: "←", play: "Space", next: "→", last: "End" }))
    buttons[name] = setIcon(el("button", { class: name, onclick: actions[name] }), name, name[0].toUpperCase() + name.slice(1), key);
  const slider = el("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => player.go({ step: slider.valueAsNumber }) });
  const count = el("span", { class: "count" });
  const hint = el("span", { class: "keys", title: "← and → step, Space plays, ↑ and ↓ follow another unit" }, ["←", "→", "Space"].map((key) => el("kbd", {}, key)));
  const verdict = el("b", { class: "verdict" });
  const tint = el("span", { class: "tint" });
  const order = el("select", { "aria-label": "Order of units", onchange: () => player.go({ order: order.value }) });
  const tools = el("div", { class: "tools" },
    setIcon(el("button", { onclick: () => player.presenter.toggle() }), "present", "Present", "P"),
    el("button", { class: "help", title: "A short tour", "aria-label": "Tour", onclick: () => player.tour.start() }, "?"));

  function follow(by) {
    const { pass, unit } = player.view(player.data.models[0]);
    const units = player.orderOf(pass);
    player.go({ unit: units[clamp(units.indexOf(unit) + by, 0, units.length - 1)] });
  }

  return {
    node: el("div", { class: "transport" }, el("div", { class: "buttons" }, Object.values(buttons)), hint, slider, count, verdict, tint, order, tools),
    play,
    pause,
    /** Keys work anywhere on the page, except where a control has its own use for them. */
    press(event) {
      const target = event.composedPath()[0];
      const inside = player.root.contains(target);
      const busy = inside ? "select" : "input, textarea, select, canvas, [role], [contenteditable]";
      if (event.altKey || event.ctrlKey || event.metaKey || target.matches?.(busy)) return;
      const pressable = target.matches?.("button, a, summary") && !(inside && target.closest(".buttons"));
      const keys = { ArrowLeft: actions.back, ArrowRight: actions.next, " ": !pressable && actions.play };
      const near = { Home: actions.first, End: actions.last, ArrowUp: () => follow(-1), ArrowDown: () => follow(1) };
      const action = { ...keys, ...(inside && near), p: player.presenter.toggle, P: player.presenter.toggle, ...player.presenter.keys(), ...player.tour.keys() }[event.key];
      if (!action) return;
      event.preventDefault();
      action();
    },
    feed() {
      const { models, colours } = player.data;
      const { readout, passes } = models[0];
      const names = Object.keys(passes.at(-1).orders);
      if (names.join() !== [...order.options].map((option) => option.value).join())
        order.replaceChildren(...names.map((name) => el("option", { value: name }, `Units by ${name}`)));
      order.value = names.includes(player.cursor.order) ? player.cursor.order : names[0];
      order.hidden = models.every(({ passes }) => passes.every(({ orders }) => orders.number.length === 1));
      slider.max = last();
      verdict.style.width = `${Math.min(longest(readout?.verdicts ?? []), 28) * 0.56 + 0.5}em`;
      const agreed = models.every((model) => `${model.readout?.tint_key}` === `${readout?.tint_key}`);
      const [low, high] = agreed ? (readout?.tint_key ?? []) : ["", "its own answer"];
      tint.replaceChildren(high ? scaleKey(colours, "state", low, high, low !== "") : "");
    },
    move() {
      const { models, labels } = player.data;
      const { place } = player;
      slider.value = place;
      slider.style.setProperty("--share", `${(100 * place) / (last() || 1)}%`);
      slider.setAttribute("aria-valuetext", `step ${place + 1}: ${labels[place]}`);
      count.textContent = `step ${place + 1} of ${labels.length}`;
      verdict.textContent = models.length === 1 ? (models[0].readout?.verdicts[place] ?? "") : "";
    },
  };
}
