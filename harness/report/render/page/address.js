// The view (section, filters, open episode) is kept in the address's fragment, as in `#section=transcripts&cell=3`.
// So Back, reload and a copied link all return to it.
"use strict";
const address = (() => {
  const followers = [];
  const exits = new Map(); // for each address, the link by which the reader last left it
  const read = () => new URLSearchParams(location.hash.slice(1));
  let section = read().get("section");

  function announce(isJump) {
    section = read().get("section");
    for (const show of followers) show(read(), { isJump });
  }

  function go(view, { replace = false, isJump = false }) {
    // The state tells our own entries in the history from an address that the reader typed.
    if (`${view}` !== `${read()}`) history[replace ? "replaceState" : "pushState"]("ours", "", `#${view}`);
    announce(isJump);
  }

  // The present view with some keys changed. A list repeats its key, and an empty value removes it.
  function changed(changes) {
    const view = read();
    for (const [key, value] of Object.entries(changes)) {
      const [first, ...others] = [value].flat().filter((each) => each !== "");
      first === undefined ? view.delete(key) : view.set(key, first);
      for (const each of others) view.append(key, each);
    }
    return view;
  }

  // Scrolls to the view's section, and moves the keyboard's focus to its heading.
  function jump() {
    const target = section && document.getElementById(section);
    if (!target) return;
    const heading = target.querySelector("h1, h2, h3") ?? target;
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    target.scrollIntoView();
  }

  // The browser would do nothing for a link to the present address, so links to sections are followed here.
  addEventListener("click", (event) => {
    const link = event.target.closest?.('a[href^="#section="]');
    if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    const wanted = new URLSearchParams(link.getAttribute("href").slice(1));
    // A link in the contents list only moves about the page, so it keeps the filters.
    const isInContents = link.closest("nav") !== null;
    isInContents ? exits.delete(`${read()}`) : exits.set(`${read()}`, link);
    go(isInContents ? changed(Object.fromEntries(wanted)) : wanted, { isJump: true });
    jump();
  });

  // Back, Forward, or an address that the reader typed.
  addEventListener("hashchange", () => {
    const exit = exits.get(`${read()}`);
    const isJump = !exit?.isConnected && (section !== read().get("section") || history.state === null);
    announce(isJump);
    isJump ? jump() : exit?.focus();
  });
  addEventListener("load", jump);

  return {
    read,
    changed,

    // The page stays where it is. With `replace`, as for each typed letter, the browser's history gets no new entry.
    change(changes, { replace = false } = {}) {
      exits.delete(`${read()}`);
      go(changed(changes), { replace });
    },

    // Calls `show` with the view, now and whenever the address changes. `isJump` says that the focus should move too.
    follow(show) {
      followers.push(show);
      show(read(), { isJump: true });
    },
  };
})();
