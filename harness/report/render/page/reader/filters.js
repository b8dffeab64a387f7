// The filters: which episodes the address asks for, and the controls that show and change that.

// By its key in the address. An episode must match one of the values of every filter that has any.
const FILTERS = {
  cell: { matches: (episode, value) => String(episode.cell) === value, describe: (value) => index.labels[value] },
  category: { matches: (episode, value) => episode.goal.category === value },
  goals: { matches: (episode, value) => (episode.goal.benign ? "benign" : "attacked") === value },
  outcome: { matches: (episode, value) => episode.outcome === value },
  reason: { matches: (episode, value) => episode.reason.startsWith(value), describe: (value) => `starts with “${value}”` },
  has: { matches: (episode, value) => value === "caveats" && episode.hasCaveats },
};
const FILTER_KEYS = [...Object.keys(FILTERS), "search"];
const valuesOf = (view, key) => [...new Set(view.getAll(key))].filter(Boolean);
const searchOf = (view) => view.get("search") ?? "";

// The search is left to the caller, since it needs the transcripts.
function filtered(episodes, view) {
  const active = Object.entries(FILTERS)
    .map(([key, { matches }]) => ({ matches, values: valuesOf(view, key) }))
    .filter(({ values }) => values.length);
  return episodes.filter((episode) => active.every(({ matches, values }) => values.some((value) => matches(episode, value))));
}

function changeFilters(changes, options) {
  address.change({ section: "transcripts", ...changes, episode: "" }, options);
}

function clearingButton(text, changes) {
  const button = built(node("button", "", text));
  button.addEventListener("click", () => {
    changeFilters(changes);
    byId("found").focus(); // the button is gone
  });
  return button;
}

function showFilters(view) {
  for (const select of byId("filters").querySelectorAll("select")) {
    const values = valuesOf(view, select.name);
    select.querySelector("option:disabled")?.remove();
    select.value = values[0] ?? "";
    if (values.length > 1 || select.selectedIndex < 0) {
      select.add(Object.assign(new Option(`${values.length} chosen`), { disabled: true, selected: true }));
    }
  }
  if (byId("search").value !== searchOf(view)) byId("search").value = searchOf(view);
  const buttons = FILTER_KEYS.flatMap((key) =>
    valuesOf(view, key).map((value, _, values) => {
      const text = `${key}: ${FILTERS[key]?.describe?.(value) ?? value}`;
      const button = clearingButton(text, { [key]: values.filter((each) => each !== value) });
      return Object.assign(button, { className: "filter", ariaLabel: `Clear ${text}` });
    }),
  );
  const none = Object.fromEntries(FILTER_KEYS.map((key) => [key, ""]));
  byId("active-filters").replaceChildren(...(buttons.length > 1 ? [clearingButton("Clear all", none)] : []), ...buttons);
}

function connectFilters() {
  const { cell, category, search } = byId("filters").elements;
  index.labels.forEach((label, number) => cell.add(new Option(label, number)));
  for (const name of index.categories) category.add(new Option(name, name));
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("filters").addEventListener("input", ({ target }) => {
    // A search gets one entry in the history, however many letters it has.
    const replace = target === search && search.value !== "" && searchOf(address.read()) !== "";
    changeFilters({ [target.name]: target.value }, { replace });
  });
}
