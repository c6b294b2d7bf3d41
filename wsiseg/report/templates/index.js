// The filter and the order live in the address, so that Back and a bookmark restore them.
const body = document.querySelector("#slides tbody");
const headings = [...document.querySelectorAll("#slides th")];
const filter = document.querySelector("#filter");
const rows = [...body.rows];
const collator = new Intl.Collator(undefined, {numeric: true});
const texts = rows.map(row => [...row.cells].filter(cell => !cell.matches(".n")).map(cell => cell.textContent).join(" ").toLowerCase());
const state = new URLSearchParams(location.search);

function sort() {
  const column = headings.findIndex(heading => heading.dataset.name === state.get("sort"));
  const sign = state.has("descending") ? -1 : 1;
  headings.forEach((heading, index) => heading.ariaSort = index !== column ? null : sign > 0 ? "ascending" : "descending");
  if (column < 0) return;
  const compare = headings[column].matches(".n") ? (a, b) => a - b : collator.compare;
  const keyed = rows.map(row => [row.cells[column].dataset.value ?? row.cells[column].textContent.trim(), row]);
  // Blanks come last, whichever the direction.
  keyed.sort(([a], [b]) => a === "" || b === "" ? (a === "") - (b === "") : sign * compare(a, b));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

function sift() {
  const wanted = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  rows.forEach((row, index) => row.hidden = !wanted.every(word => texts[index].includes(word)));
  const shown = rows.filter(row => !row.hidden).length;
  document.querySelector("#shown").textContent = wanted.length ? `${shown} of ${rows.length} match “${filter.value.trim()}”` : "";
}

function remember(name, value) {
  value ? state.set(name, value) : state.delete(name);
  history.replaceState(null, "", `?${state}${location.hash}`);
}

for (const heading of headings) {
  heading.querySelector("button")?.addEventListener("click", () => {
    remember("descending", heading.ariaSort === "ascending" && "1");
    remember("sort", heading.dataset.name);
    sort();
  });
}
filter.addEventListener("input", () => {
  remember("filter", filter.value);
  sift();
});
addEventListener("beforeprint", () => document.querySelectorAll(".concern details").forEach(each => each.open = true));
// The page may have been mailed without its thumbnails.
for (const image of document.images) {
  const hideIfMissing = () => image.hidden = image.complete && !image.naturalWidth && Boolean(image.currentSrc);
  image.addEventListener("error", hideIfMissing);
  hideIfMissing();
}
filter.value = state.get("filter") ?? "";
sort();
sift();
