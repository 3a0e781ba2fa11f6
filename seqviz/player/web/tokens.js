// The token row, which is the network unrolled, and the whole text when it is too long for one row.

const STRIPES = 6; // units shown in each small cell
const LONG = 40; // tokens
const MOST_COLUMNS = 120; // of the row that exist at once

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

/** What makes the chip of a step's token, with its text `spelled` as given. */
function chipMaker(player, model, tag, spelled) {
  const unknown = new Set(model.unknown);
  const { readout } = model;
  return (step) => {
    const mark = readout?.marks[step];
    const written = model.given != null && step >= model.given;
    const classes = ["token", unknown.has(step) && "unknown", mark && "marked", written && "written"];
    const chip = el(tag, { class: classes.filter(Boolean).join(" ") }, spelled(model.tokens[step]));
    if (readout) chip.style.backgroundColor = colourOf(player.data.colours, "state", readout.tint.numbers[step], 0.55);
    chip.onclick = () => player.go({ step: model.places[step] });
    chip.onpointermove = (event) =>
      player.tip(event, [
        [...stepName(model, step), model.ids ? ` · id ${model.ids[step]}` : ""],
        unknown.has(step) && "Unknown to this model: all unknown tokens share one vector.",
        written && "Written by the model.",
        readout?.verdicts[step],
        mark,
      ]);
    return chip;
  };
}

function smallCell(player, model, pass, step) {
  if (!covers(pass, step)) return el("div", { class: "link empty" });
  const output = signalOf(pass, pass.output);
  const { at } = rowsOf(pass, output);
  const order = Object.values(pass.orders)[0];
  const stripes = range(STRIPES).map((index) => {
    const unit = order[Math.round((index * (order.length - 1)) / (STRIPES - 1))];
    return `${colourOf(player.data.colours, "state", at(step - pass.start, unit) / output.limit)} 0 ${((index + 1) * 100) / STRIPES}%`;
  });
  const reset = pass.resets.includes(step);
  return el("div", {
    class: `link ${pass.direction} pass-${model.passes.indexOf(pass)}${reset ? " reset" : ""}`,
    title: reset ? "The state was reset before this step" : null,
    onclick: () => player.go({ step: model.places[step], layer: pass.layer, direction: pass.direction }),
  }, el("i", { style: `background-image:linear-gradient(90deg,${stripes})` }));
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

/** Chooses a row. If the row does not reach the cursor, the cursor goes to where the row starts to read. */
function rowButton(player, model, row) {
  const [{ layer, direction, start, steps }] = row;
  const onclick = () => {
    const reached = row.some((pass) => covers(pass, player.view(model).step));
    player.go({ layer, direction, ...(!reached && { step: model.places[direction === "backward" ? start + steps - 1 : start] }) });
  };
  return el("button", { onclick }, row.map((pass) => pass.label).join(" › ").replace(" → ›", " ›"));
}

function passage(player, model) {
  const chips = range(model.tokens.length).map(chipMaker(player, model, "span", (token) => token.replace(/\n/g, "↵\n")));
  const spaced = !model.tokens.some((token) => /^\s/.test(token));
  const node = el("div", { class: "passage" }, chips.flatMap((chip) => (spaced ? [chip, " "] : chip)));
  node.dir = "auto"; // only now, or the browser works it out again for each chip
  return { node, follow: follower(chips, node, "y") };
}

function tokenRow(player, model, compared) {
  const rows = compared && model.passes.length === 1 ? [] : passRows(model.passes);
  const captions = model.readout?.captions ?? [];
  const chip = chipMaker(player, model, "bdi", visible);
  const column = (step) =>
    el("div", { class: "column" }, chip(step), captions.length > 0 && el("small", {}, captions[step]),
      rows.map((row) => smallCell(player, model, row.find((pass) => covers(pass, step)) ?? row[0], step)));
  const strip = el("div", { class: "strip", tabindex: -1 });
  const buttons = rows.map((row) => rowButton(player, model, row));
  const name = compared ? swatch(model, model.name) : faint(model.counted || model.channels.length ? "steps" : "tokens");
  const heads = el("div", { class: "heads" }, name, captions.length > 0 && el("small"), buttons);
  const text = !compared && !model.counted && !model.channels.length && model.tokens.length > LONG && passage(player, model);
  const count = Math.min(MOST_COLUMNS, model.tokens.length);
  let first = null, follow, lit;
  return {
    node: el("div", { class: "tokens" }, text?.node, el("div", { class: "unrolled" }, heads, strip)),
    move() {
      const { step, pass } = player.view(model);
      const centred = clamp(step - count / 2, 0, model.tokens.length - count);
      if (first == null || Math.abs(centred - first) > count / 4 || step < first || step >= first + count) {
        strip.replaceChildren(...range(count, (first = centred)).map(column));
        follow = follower([...strip.children], strip, "x");
      }
      rows.forEach((row, index) => buttons[index].setAttribute("aria-pressed", row.includes(pass)));
      lit?.classList.remove("lit");
      lit = strip.children[step - first]?.querySelector(`.pass-${model.passes.indexOf(pass)}`);
      lit?.classList.add("lit");
      const attention = attentionAt(model, step);
      if (model.attention) [...strip.children].forEach((node, index) => node.style.setProperty("--attention", attention?.[first + index] ?? 0));
      follow(step - first, pass.direction === "backward");
      if (text) text.follow(step, pass.direction === "backward");
    },
  };
}
