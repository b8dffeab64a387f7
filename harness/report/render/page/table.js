// Sorts and filters the main table. The address holds both, as in `#sort=-asr&only.attack=direct`.
"use strict";
(() => {
  // A table's header sticks to the top of the window. A table that is too wide scrolls in a box, with its header.
  const fitting = new ResizeObserver((changes) =>
    requestAnimationFrame(() => {
      for (const { target } of changes) {
        const box = target.closest(".fitted");
        box.classList.toggle("fits", box.firstElementChild.offsetWidth <= box.clientWidth);
      }
    }),
  );
  for (const each of document.querySelectorAll(".fitted, .fitted > table")) fitting.observe(each);

  const form = document.getElementById("only");
  if (!form) return;
  const table = document.getElementById("cells");
  const headings = [...table.querySelectorAll("th[data-key]")];
  const rows = [...table.tBodies[0].rows];
  const columnOf = (key) => headings.findIndex((heading) => heading.dataset.key === key);
  const byName = new Intl.Collator("en", { numeric: true }).compare;

  // Rows with no number come last in both directions.
  function compared(first, second, sign) {
    const [a, b] = [first.dataset.number, second.dataset.number];
    if (a === undefined) return sign * byName(first.textContent, second.textContent);
    return a === "" || b === "" ? (a === "") - (b === "") : sign * (a - b);
  }

  function sort(order) {
    const [column, sign] = [columnOf(order.replace(/^-/, "")), order.startsWith("-") ? -1 : 1];
    const sorted = column < 0 ? rows : [...rows].sort((a, b) => compared(a.cells[column], b.cells[column], sign));
    // Moving a row takes the focus from its links, so rows move only when their order changes.
    if (sorted.some((row, at) => row !== table.tBodies[0].rows[at])) table.tBodies[0].append(...sorted);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column]?.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
  }

  function filter(view) {
    const selects = [...form.querySelectorAll("select")];
    for (const select of selects) {
      select.value = view.get(`only.${select.name}`) ?? "";
      if (select.selectedIndex < 0) select.value = ""; // a label that this run lacks
    }
    const chosen = selects.filter((select) => select.value);
    for (const row of rows) row.hidden = chosen.some(({ name, value }) => row.cells[columnOf(name)].textContent !== value);
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("rows-shown").textContent = `${shown} of ${rows.length} rows`;
  }

  for (const heading of headings) {
    // Numbers start with the highest, and names with the first. A third press restores the experiment's order.
    const { key } = heading.dataset;
    const orders = heading.classList.contains("label") ? [key, `-${key}`, ""] : [`-${key}`, key, ""];
    heading.firstElementChild.addEventListener("click", () =>
      address.change({ sort: orders[(orders.indexOf(address.read().get("sort") || "") + 1) % orders.length] }),
    );
  }
  form.addEventListener("change", ({ target }) => address.change({ [`only.${target.name}`]: target.value }));
  form.hidden = false;
  address.follow((view) => {
    sort(view.get("sort") ?? "");
    filter(view);
  });
})();
