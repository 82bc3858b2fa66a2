// The report's data and its address. The address alone says which row is open, and the map's colour and zoom.
// A `row` is a place among all rows, and a `spot` one among those that the page holds in detail. Without a map they have no `axes`.
let data, columns, detail, spots;
const titleOf = (row) => data.names?.[row] || data.ids[row];
const chanceOf = (row) => (columns.chance[row] > 99 ? ">99%" : `${columns.chance[row]}%`);
const spanOf = (low, high) => (low < high ? `${whole(low)} to ${whole(high)}` : "");
const rankInterval = (row) => spanOf(columns.rank_low[row], columns.rank_high[row]);
const otherRanks = (row) => spanOf(columns.other_low?.[row], columns.other_high?.[row]).replace(/.+/, "$& under other choices");
const flagOf = (row) => data.notes[columns.note[row]][0];

// Scores all take the same decimals, so that a column of them lines up and a row's parts add up.
const points = (number) => number.toLocaleString("en", { minimumFractionDigits: data.decimals, maximumFractionDigits: data.decimals }).replace("-", "−");

const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function addressWith(changes) {
  const fields = Object.entries({ ...Object.fromEntries(address()), ...changes });
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

// Opening a row is a step that Back undoes. Changing the view is not.
function openRow(id) {
  history[address().get("row") === id ? "replaceState" : "pushState"](null, "", addressWith({ row: id, at: "" }));
  follow();
}
const setView = (changes) => history.replaceState(null, "", addressWith(changes));

function rowLink(row) {
  const link = element("a", { href: `#${new URLSearchParams({ row: data.ids[row] })}` }, isolated(titleOf(row)));
  link.dataset.id = data.ids[row];
  return link;
}

function follow() {
  const [id, section] = [address().get("row"), byId(address().get("at") ?? location.hash.slice(1))];
  showRow(id);
  if (detail.axes) drawMap();
  if (section) {
    if (section instanceof HTMLDetailsElement) section.open = true;
    section.scrollIntoView();
  } else if (id !== null) {
    byId("row").firstChild.focus({ preventScroll: true });
    byId("row").scrollIntoView({ block: "nearest" });
  }
}

// A link within the page keeps the open row and the map's view.
function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.id !== undefined) return openRow(link.dataset.id);
  if (link.dataset.show) show(link.dataset.show);
  history.pushState(null, "", addressWith({ at: link.hash.slice(1) }));
  follow();
}

// The reverse of `front_coded`, in the order of the figures.
function spelledOut([shared, rests]) {
  let last = "";
  const texts = rests.map((rest, at) => (last = last.slice(0, shared[at]) + rest));
  return data.order.map((at) => texts[at]);
}

async function start() {
  data = await unpack(byId("data").textContent);
  ({ columns, detail } = data);
  [data.ids, data.names] = [data.ids, data.names].map((coded) => coded && spelledOut(coded));
  columns.rank = columns.rank.map((shift, row) => (shift === null ? null : shift + row));
  spots = new Map(detail.rows.map((row, spot) => [row, spot]));
  byId("explorer").hidden = false;
  startSearch();
  if (detail.axes) startMap();
  document.addEventListener("click", followLink);
  addEventListener("hashchange", follow);
  follow();
}
