// The view (section, filters, open episode) is kept in the address's fragment, as in `#section=transcripts&cell=3`.
// So Back, reload and a copied link all return to it.
"use strict";
const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),

  // An empty value removes its key. With `replace`, as for each typed letter, the browser's history gets no new entry.
  change(changes, { replace = false } = {}) {
    const view = address.read();
    for (const [key, value] of Object.entries(changes)) value === "" ? view.delete(key) : view.set(key, value);
    replace ? location.replace(`#${view}`) : location.assign(`#${view}`);
  },

  // Calls `show` with the view, now and whenever the address changes.
  follow(show) {
    addEventListener("hashchange", () => show(address.read()));
    show(address.read());
  },
};
