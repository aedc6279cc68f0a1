// Makes the row list sortable and searchable. Without scripts it is still a plain table.
const listing = document.getElementById("listing");
if (listing) {
  const ranks = JSON.parse(listing.dataset.ranks);
  const body = listing.querySelector("tbody");
  const headings = [...listing.querySelectorAll("thead th")];
  const rows = [...body.rows].map((element, position) => {
    const cells = [...element.cells].map((cell) => cell.textContent);
    // Numbers are found with or without their thousands marks.
    const text = cells.join("\n").toLowerCase();
    return { element, position, cells, text: `${text}\n${text.replaceAll(",", "")}` };
  });

  const search = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search the rows",
  });
  const count = Object.assign(document.createElement("span"), { role: "status" });
  const bar = Object.assign(document.createElement("p"), { className: "search note" });
  bar.append(search, count);
  listing.querySelector(".scroll").before(bar);

  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) row.element.hidden = !words.every((word) => row.text.includes(word));
    const found = rows.filter((row) => !row.element.hidden).length;
    count.textContent = words.length ? `${found} of ${rows.length} rows match “${search.value}”` : "";
  });

  const collator = new Intl.Collator("en", { numeric: true });
  function order(column, sign) {
    const rank = ranks[column];
    if (!rank.length) return (a, b) => sign * collator.compare(a.cells[column], b.cells[column]);
    // Rank 0 is a missing value, which goes last in either direction.
    const key = (row) => sign * rank[row.position] || rows.length + 1;
    return (a, b) => key(a) - key(b);
  }

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const wasAscending = heading.ariaSort === "ascending";
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = wasAscending ? "descending" : "ascending";
      const sorted = [...rows].sort(order(column, wasAscending ? -1 : 1));
      body.replaceChildren(...sorted.map((row) => row.element));
    });
  });
}
