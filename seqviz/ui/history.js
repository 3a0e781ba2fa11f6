// The browser's half of the view: one history entry for each move, and the player's cursor in the address.

const SETTLE = 200; // ms; browsers limit how often an address may be replaced

function install() {
  const tab = { moved: false, cursor: null, pending: null, reports: 0 };

  // Streamlit adds an entry for the page and another for each change of the query. Only a gesture's first one counts.
  const push = history.pushState.bind(history);
  history.pushState = (...entry) => {
    if (tab.moved) push(...entry);
    else history.replaceState(...entry);
    tab.moved = false;
  };
  for (const type of ["pointerdown", "click", "keydown"]) addEventListener(type, () => (tab.moved = true), true);

  function writeCursor() {
    clearTimeout(tab.pending);
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(tab.cursor)) {
      if (value == null) url.searchParams.delete(name);
      else url.searchParams.set(name, value);
    }
    history.replaceState(history.state, "", url);
  }

  addEventListener("seqviz-cursor", ({ detail }) => {
    clearTimeout(tab.pending);
    Object.assign(tab, { cursor: detail, pending: setTimeout(writeCursor, SETTLE) });
  });
  addEventListener("popstate", () => {
    clearTimeout(tab.pending);
    Object.assign(tab, { moved: false, cursor: null });
  });

  // A step asks nothing of the server, which hears of the cursor only when the person turns to something else.
  function report(event) {
    if (!tab.cursor || event.composedPath().some((node) => node.classList?.contains("player"))) return;
    writeCursor();
    tab.setStateValue("cursor", { ...tab.cursor, report: ++tab.reports });
    tab.cursor = null;
  }
  for (const type of ["pointerdown", "focusin"]) addEventListener(type, report, true);
  return tab;
}

export default function ({ setStateValue }) {
  (window.seqvizTab ??= install()).setStateValue = setStateValue;
}
