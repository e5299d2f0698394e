// Sorting, filtering and the choice of a run. Without scripts, the page shows every run's tables and graph.

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("figure");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric && heading.cellIndex > 0;
  const keyed = [...body.rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return { row, key: numeric ? parseFloat(text.replaceAll(",", "")) || 0 : text };
  });
  const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  keyed.sort((a, b) => (descending ? -1 : 1) * compare(a.key, b.key));
  for (const { row } of keyed) body.append(row);
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
}

function filterBy(input) {
  for (const row of input.closest("section").querySelectorAll("tbody tr")) {
    row.hidden = !row.textContent.toLowerCase().includes(input.value.toLowerCase());
  }
}

function showRun(chooser) {
  const wanted = location.hash.slice(1);
  if ([...chooser.options].some(({ value }) => value === wanted)) chooser.value = wanted;
  document.querySelector(".chosen")?.classList.remove("chosen");
  for (const link of document.querySelectorAll("a.run")) {
    link.ariaCurrent = link.hash === `#${chooser.value}` ? "true" : null;
  }
  const article = document.getElementById(chooser.value);
  article.classList.add("chosen");
  drawCharts(article);
  if (article.id === wanted) article.scrollIntoView();
}

for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortBy(heading);
for (const input of document.querySelectorAll("input")) input.oninput = () => filterBy(input);

const chooser = document.querySelector("nav select");
if (chooser) {
  chooser.onchange = () => { location.hash = chooser.value; };
  window.onhashchange = () => showRun(chooser);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => drawCharts(document.getElementById(chooser.value));
  showRun(chooser);
}
