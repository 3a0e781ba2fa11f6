// Presenting: the whole screen, large type, and one panel at a time.

const SLIDE = [720, 405]; // the size that a panel is laid out at before it is enlarged

function presenter(player) {
  const { root } = player;
  const tabs = el("nav", { class: "slides", "aria-label": "Panels" });
  let shown = null; // the panel's name, while presenting
  const panels = () => [...root.querySelectorAll("[data-panel]")];
  const names = () => [...new Set([...panels().map((node) => node.dataset.panel), "chain"])];
  const short = (name) => (names().includes(name.replace(/ heatmap$/, "")) ? name : name.replace(/ heatmap$/, ""));
  const fit = () => root.style.setProperty("--zoom", Math.max(1, Math.min(innerWidth / SLIDE[0], innerHeight / SLIDE[1])));

  function show(name) {
    shown = name;
    root.classList.toggle("presenting", name != null);
    root.dataset.shown = name ?? "";
    if (name != null) fit();
    player.move({});
  }

  const turn = (by) => show(names().at((names().indexOf(shown) + by) % names().length));

  /** A clicker has two keys, so stepping past either end goes on to the next panel. */
  function advance(by) {
    const last = player.data.labels.length - 1;
    const step = player.place + by;
    if (step < 0 || step > last) turn(by);
    player.go({ step: step < 0 ? last : step > last ? 0 : step });
  }

  function toggle() {
    player.tour.end();
    show(shown == null ? names()[0] : null);
    if (shown != null) root.requestFullscreen?.().catch(() => {}); // where that is refused, it fills the window
    else if (root.matches(":fullscreen")) document.exitFullscreen();
    root.focus({ preventScroll: true });
  }

  root.onfullscreenchange = () => root.matches(":fullscreen") || show(null);
  const [forward, back] = [() => advance(1), () => advance(-1)];
  const [following, preceding] = [() => turn(1), () => turn(-1)];
  const keys = { PageDown: forward, ArrowRight: forward, PageUp: back, ArrowLeft: back, ArrowDown: following, ArrowUp: preceding, b: following, ".": following, Escape: toggle };
  return {
    node: tabs,
    toggle,
    show,
    fit,
    keys: () => (shown == null ? {} : keys),
    move() {
      if (shown == null) return;
      if (!names().includes(shown)) return show(names()[0]);
      for (const node of panels()) node.classList.toggle("shown", node.dataset.panel === shown);
      const buttons = names().map((name) => el("button", { "aria-pressed": String(name === shown), onclick: () => (show(name), root.focus()) }, short(name)));
      tabs.replaceChildren(...buttons, el("button", { class: "leave", onclick: toggle }, "↑↓ panel · Esc"));
    },
  };
}
