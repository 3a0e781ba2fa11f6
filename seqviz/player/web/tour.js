// A short tour of the view, which a first visit is offered.

const STOPS = [
  [".unrolled", "One token at a time", "The network reads from left to right and hands its memory on. Click a token, or press ← and →. Space plays."],
  [".drawing", "One unit, enlarged", "A valve is open as far as its gate's value. A pipe is as thick as what flows through it: blue above zero, orange below."],
  [".sums", "The same, in numbers", "These are that unit's equations at this step. You can check each of them on a calculator."],
  [".maps, .compare", "Every unit at once", "Steps run across and units down. Hover for an exact value, and click a row to follow that unit."],
  [".tools", "Where next", "The screen button presents one panel at a time, and ? repeats this tour."],
];

/** True once in each browser. Where nothing can be stored, it is never a first visit. */
function firstVisit() {
  try {
    const first = !localStorage.getItem("seqviz-visited");
    localStorage.setItem("seqviz-visited", "yes");
    return first;
  } catch {
    return false;
  }
}

function tour(player) {
  const { root } = player;
  const card = el("aside", { class: "tour", hidden: "", "aria-label": "Tour", "aria-live": "polite" });
  let target = null;
  const button = (text, onclick, main) => el("button", { class: main ? "main" : null, onclick }, text);

  function end() {
    target?.classList.remove("toured");
    card.hidden = true;
    target = null;
  }

  function visit(index) {
    end();
    const stops = STOPS.filter(([selector]) => root.querySelector(selector));
    const [selector, title, words] = stops[index];
    const { learn } = player.options;
    const onward = index + 1 < stops.length ? button("Go on", () => visit(index + 1), true)
      : learn ? el("a", { class: "main", href: learn }, "Start the lessons in Learn") : button("Done", end, true);
    card.className = "tour";
    card.replaceChildren(el("h3", {}, title), el("p", {}, words), el("footer", {}, faint(`${index + 1} of ${stops.length}`), button("Close", end), onward));
    card.hidden = false;
    target = root.querySelector(selector);
    target.classList.add("toured");
    const [box, frame] = [target, root].map((node) => node.getBoundingClientRect());
    const beside = [box.right + 12, box.left - 12 - card.offsetWidth].find((left) => left >= frame.left && left + card.offsetWidth <= frame.right);
    const [left, top] = beside != null && box.height > 100 ? [beside, box.top] : [box.left, box.bottom + 10];
    card.style.translate = `${clamp(left - frame.left, 0, frame.width - card.offsetWidth)}px ${top - frame.top}px`;
    card.scrollIntoView({ block: "nearest" });
    onward.focus({ preventScroll: true });
  }

  return {
    node: card,
    start: () => visit(0),
    end,
    keys: () => (card.hidden ? {} : { Escape: end }),
    offer() {
      card.className = "tour offer";
      card.replaceChildren("New here?", button("Take the tour", () => visit(0), true), button("No thanks", end));
      card.hidden = false;
    },
  };
}
