// The report's data and its address. The address alone says which row is open, and the map's colour and zoom.
// A `row` is a place among all rows, and a `spot` one among those that the page holds in detail. Without a map they have no `axes`.
// Users' text only ever becomes text nodes.
let data, columns, detail, spots;
const byId = (id) => document.getElementById(id);
const titleOf = (row) => data.names?.[row] || data.ids[row];
const whole = (number) => number.toLocaleString("en");
const amount = (number) => number.toLocaleString("en", Math.abs(number) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 }).replace("-", "−");

// Scores all take the same decimals, so that a column of them lines up and a row's parts add up.
let decimals;
const points = (number) => number.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals }).replace("-", "−");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const isolated = (text) => element("bdi", {}, text);
const aside = (...content) => element("p", { className: "aside" }, ...content);
const cell = (content, className = "") => element("td", { className }, ...[content].flat());
const dotted = (texts) => texts.flatMap((text) => [" · ", isolated(text)]).slice(1);

const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function addressWith(changes) {
  const fields = Object.entries({ ...Object.fromEntries(address()), ...changes });
  return `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

// Opening a row is a step that Back undoes. Changing the view is not.
function openRow(id) {
  if (address().get("row") !== id) history.pushState(null, "", addressWith({ row: id }));
  follow();
}
const setView = (changes) => history.replaceState(null, "", addressWith(changes));

function rowLink(row) {
  const link = element("a", { href: `#${new URLSearchParams({ row: data.ids[row] })}` }, isolated(titleOf(row)));
  link.dataset.id = data.ids[row];
  return link;
}

function follow() {
  const id = address().get("row");
  showRow(id);
  const drawn = detail.axes && drawMap();
  if (id !== null) {
    byId("row").firstChild.focus({ preventScroll: true });
    byId("row").scrollIntoView({ block: "nearest" });
  } else byId(location.hash.slice(1))?.scrollIntoView();
  return drawn;
}

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function start() {
  data = await unpack(byId("data").textContent);
  ({ columns, detail } = data);
  spots = new Map(detail.rows.map((row, spot) => [row, spot]));
  const scores = detail.rows.map((row) => columns.score[row]).filter((score) => score !== null);
  decimals = Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(Math.max(...scores) - Math.min(...scores) || 1) - 0.3)));
  byId("explorer").hidden = false;
  startSearch();
  if (detail.axes) startMap();
  document.addEventListener("click", (event) => {
    const id = event.target.closest("a")?.dataset.id;
    if (id === undefined || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openRow(id);
  });
  addEventListener("hashchange", follow);
  const map = await follow();
  if (map) listenToMap(map);
}
