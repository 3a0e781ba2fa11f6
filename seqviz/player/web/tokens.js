// The token row, which is the network unrolled, and the whole text when it is too long for one row.

const STRIPES = 6; // units shown in each small cell
const LONG = 40; // tokens

/** Marks the current node and dims those not yet read, touching only what changed. */
function follower(nodes, scroller, axis) {
  let last = null;
  return (step, backward) => {
    const same = last?.backward === backward;
    const [from, to] = same ? [Math.min(last.step, step), Math.max(last.step, step)] : [0, nodes.length - 1];
    for (let index = Math.max(0, from); index <= to; index++) {
      nodes[index].classList.toggle("unread", backward ? index < step : index > step);
      nodes[index].classList.toggle("now", index === step);
    }
    last = { step, backward };
    const node = nodes[Math.max(0, step)];
    const [start, size, scroll, room] =
      axis === "x"
        ? [node.offsetLeft, node.offsetWidth, scroller.scrollLeft, scroller.clientWidth]
        : [node.offsetTop, node.offsetHeight, scroller.scrollTop, scroller.clientHeight];
    if (start < scroll || start + size > scroll + room) scroller[axis === "x" ? "scrollLeft" : "scrollTop"] = start - room / 2;
  };
}

function tokenChips(player, model, spelled) {
  const unknown = new Set(model.unknown);
  const { readout } = model;
  return model.tokens.map((token, step) => {
    const mark = readout?.marks[step];
    const written = model.given != null && step >= model.given;
    const classes = ["token", unknown.has(step) && "unknown", mark && "marked", written && "written"];
    const chip = el("bdi", { class: classes.filter(Boolean).join(" ") }, spelled(token));
    if (readout) chip.style.background = colourOf(player.data.colours, "state", numbers(readout.tint)[step], 0.55);
    chip.onpointerdown = () => player.go({ place: model.places[step] });
    chip.onpointermove = (event) =>
      player.tip(event, [
        [...quoted(token), ` · step ${step + 1}`, model.ids ? ` · id ${model.ids[step]}` : ""],
        unknown.has(step) && "Unknown to this model: all unknown tokens share one vector.",
        written && "Written by the model.",
        readout?.verdicts[step],
        mark,
      ]);
    return chip;
  });
}

function smallCell(player, model, pass, step) {
  if (!covers(pass, step)) return el("div", { class: "link empty" });
  const hidden = signalOf(pass, "hidden");
  const order = Object.values(pass.orders)[0];
  const stripes = range(STRIPES).map((index) => {
    const unit = order[Math.round((index * (order.length - 1)) / (STRIPES - 1))];
    const colour = colourOf(player.data.colours, "state", valueAt(hidden.values, step - pass.start, unit) / hidden.limit);
    return `${colour} 0 ${((index + 1) * 100) / STRIPES}%`;
  });
  const cell = el("i", { style: `background-image:linear-gradient(90deg,${stripes})` });
  const link = el("div", { class: `link ${pass.direction} pass-${model.passes.indexOf(pass)}` }, cell);
  link.onpointerdown = () => player.go({ place: model.places[step], layer: pass.layer, direction: pass.direction });
  return link;
}

/** Passes that follow one another in time, such as an encoder and its decoder, share a row. */
function passRows(passes) {
  const rows = [];
  for (const pass of passes) {
    const row = rows.find((row) => row.at(-1).start + row.at(-1).steps === pass.start);
    if (row) row.push(pass);
    else rows.push([pass]);
  }
  return rows;
}

function tokenRow(player, model, compared) {
  const rows = compared && model.passes.length === 1 ? [] : passRows(model.passes);
  const captions = model.readout?.captions ?? [];
  const columns = tokenChips(player, model, visible).map((chip, step) =>
    el("div", { class: "column" }, chip, captions.length > 0 && el("small", {}, captions[step]),
      rows.map((row) => smallCell(player, model, row.find((pass) => covers(pass, step)) ?? row[0], step))),
  );
  const strip = el("div", { class: "strip", tabindex: -1 }, columns);
  const buttons = rows.map((row) =>
    el("button", { onclick: () => player.go({ layer: row[0].layer, direction: row[0].direction }) },
      row.map((pass) => pass.label).join(" › ").replace(" → ›", " ›")),
  );
  const name = compared ? swatch(model, model.name) : el("span", { class: "faint" }, "tokens");
  const heads = el("div", { class: "heads" }, name, captions.length > 0 && el("small"), buttons);
  const node = el("div", { class: "tokens" }, el("div", { class: "unrolled" }, heads, strip));
  const followers = [follower(columns, strip, "x")];
  if (!compared && model.tokens.length > LONG) {
    const chips = tokenChips(player, model, (token) => token.replace(/\n/g, "↵\n"));
    const spaced = !model.tokens.some((token) => /^\s/.test(token));
    const text = el("div", { class: "passage", dir: "auto" }, chips.flatMap((chip) => (spaced ? [chip, " "] : chip)));
    node.prepend(text);
    followers.push(follower(chips, text, "y"));
  }
  let lit;
  return {
    node,
    move() {
      const { step, pass } = player.view(model);
      rows.forEach((row, index) => buttons[index].setAttribute("aria-pressed", row.includes(pass)));
      lit?.classList.remove("lit");
      lit = columns[step]?.querySelector(`.pass-${model.passes.indexOf(pass)}`);
      lit?.classList.add("lit");
      for (const follow of followers) follow(step, pass.direction === "backward");
    },
  };
}

function swatch({ colour, dash }, text) {
  let reach = 0;
  const stops = (dash ?? [1]).map((run, index) => `${index % 2 ? "transparent" : colour} ${reach}px ${(reach += run)}px`);
  const style = `background:repeating-linear-gradient(90deg,${stops})`;
  return el("span", { class: "swatch", title: text }, el("i", { style }), el("span", {}, text));
}
