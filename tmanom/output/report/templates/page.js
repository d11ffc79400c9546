// A static page cannot tell that its ticks have stopped, so it looks at the clock.
const stale = document.querySelector("[data-stale-at]");
if (stale && Date.now() > 1000 * stale.dataset.staleAt) {
  stale.hidden = false;
  document.querySelector(".health")?.classList.add("outdated");
}

const table = document.querySelector("#events");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const filter = document.querySelector("#filter");
  filter.hidden = false;
  filter.addEventListener("input", () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => {
      const sign = heading.ariaSort === "descending" ? 1 : -1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = (row) => row.cells[heading.cellIndex].dataset.key;
      const order = (a, b) => key(a) - key(b) || key(a).localeCompare(key(b));
      table.tBodies[0].append(...[...rows].sort((a, b) => sign * order(a, b)));
    });
  }
}
