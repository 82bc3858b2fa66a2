// The one interactive map, its search box, and the panel for a row. Users' text only ever becomes text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const { columns } = data;
const byId = (id) => document.getElementById(id);
const rows = data.ids.map((_, row) => row);
const mapped = rows.filter((row) => columns.score[row] !== null);
const names = data.describing.find(([column]) => /name/i.test(column))?.[1];
const titleOf = (row) => names?.[row] || data.ids[row];
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const haystacks = rows.map((row) => fold([data.ids[row], ...data.describing.map(([, cells]) => cells[row])].join(" ")));
const whole = (number) => number.toLocaleString("en");
const amount = (number) => number.toLocaleString("en", Math.abs(number) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
// Plotly reads tags in its labels.
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const aside = (text) => element("p", { className: "aside" }, text);
const cell = (content, className = "") => element("td", { className }, content);

function rowLink(row) {
  const score = columns.score[row] === null ? "no score" : amount(columns.score[row]);
  const label = `${titleOf(row)}${names ? ` (${data.ids[row]})` : ""}: ${score}`;
  return element("li", {}, element("button", { type: "button", onclick: () => show(row) }, label));
}

function nearest(row) {
  const distance = (other) => Math.hypot(...["map_1", "map_2", "map_3"].map((axis) => columns[axis][other] - columns[axis][row]));
  const others = mapped.filter((other) => other !== row).map((other) => [distance(other), other]);
  return others.sort((a, b) => a[0] - b[0]).slice(0, 5).map(([, other]) => other);
}

function standing(row) {
  const interval = `, and could be ${whole(columns.rank_low[row])} to ${whole(columns.rank_high[row])} (90% interval)`;
  const peers = columns.peer_rank?.[row] ? ` Among its ${whole(columns.peer_rows[row])} peers it ranks ${whole(columns.peer_rank[row])}.` : "";
  const chance = columns.band_probability?.[row] ?? null;
  const band = !data.bands.length ? "" : chance === null ? " It is not rated." : ` It is in band ${data.bands[row]}, with a probability of ${Math.round(100 * chance)}%.`;
  return `Score ${amount(columns.score[row])}. It ranks ${whole(columns.rank[row])} of ${whole(data.scored)}${interval}.${peers}${band}`;
}

function contributions(row) {
  const parts = data.contributions.map(([group, values]) => [group, values[row]]).sort((a, b) => b[1] - a[1]);
  const largest = Math.max(...parts.map(([, value]) => Math.abs(value)), 1e-12);
  const lines = parts.map(([group, value]) => {
    const bar = element("i", { className: value >= 0 ? "up" : "down" });
    bar.style.width = `${(50 * Math.abs(value)) / largest}%`;
    const size = largest >= 0.1 && largest < 100 ? Math.abs(value).toFixed(2) : amount(Math.abs(value));
    return element("tr", {}, cell(group), cell(element("span", { className: "swing" }, bar)), cell(`${value >= 0 ? "+" : "−"}${size}`, "number"));
  });
  return element("table", {}, ...lines);
}

function strip({ values, direction }, row) {
  const made = element("span", { className: "strip" });
  if (values[row] === null) return made;
  const known = values.filter((value) => value !== null);
  const below = known.reduce((sum, value) => sum + (Math.sign((direction || 1) * (values[row] - value)) + 1) / 2, 0);
  made.appendChild(element("i", {})).style.left = `${(100 * below) / known.length}%`;
  return made;
}

function profile(row) {
  const heads = ["Measure", "This row", "Median", "Worse to better"].map((text, at) => element("th", { className: ["", "number", "number", "optional"][at] }, text));
  const groups = [...new Set(data.measures.map(({ group }) => group))].flatMap((group) => [
    element("tr", {}, element("th", { colSpan: 4 }, group)),
    ...data.measures.filter((measure) => measure.group === group).map((measure) => {
      const value = measure.values[row] === null ? "missing" : `${amount(measure.values[row])} ${measure.unit}`;
      const label = measure.direction ? measure.label : `${measure.label} (no direction; higher is to the right)`;
      return element("tr", {}, cell(label), cell(value, "number"), cell(amount(measure.median), "number"), cell(strip(measure, row), "optional"));
    }),
  ]);
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...groups));
  return element("details", { className: "screen-only" }, element("summary", {}, `Every measure of ${titleOf(row)}`), table);
}

function show(row) {
  const isScored = columns.score[row] !== null;
  const peers = isScored ? nearest(row) : [];
  const described = data.describing.filter(([, cells]) => cells !== names && cells[row]).map(([column, cells]) => `${column}: ${cells[row]}`);
  const flag = data.flags[row] && ` Flagged: ${data.flags[row]}.`;
  const missing = data.missingGroups[row] && ` It has no measure of: ${data.missingGroups[row]}.`;
  byId("matches").replaceChildren();
  byId("row").replaceChildren(
    element("h3", { tabIndex: -1 }, titleOf(row)),
    aside([`id: ${data.ids[row]}`, ...described].join(" · ")),
    element("p", {}, `${isScored ? standing(row) : "No score."} It reports ${columns.observed[row]} of ${data.measures.length} measures.${missing}${flag}`),
    ...(isScored ? [element("h3", {}, "What raises and lowers its score"), contributions(row)] : []),
    ...(isScored ? [element("h3", {}, "Nearest peers on the map"), element("ul", { className: "peers" }, ...peers.map(rowLink))] : []),
  );
  byId("row").firstChild.focus({ preventScroll: true });
  byId("profile").replaceChildren(profile(row));
  const marked = isScored ? [...peers, row] : [];
  const at = (axis) => [marked.map((each) => columns[axis][each])];
  Plotly.restyle("map", { x: at("map_1"), y: at("map_2"), "marker.size": [marked.map((each) => (each === row ? 17 : 9))] }, [2]);
}

function search() {
  const words = fold(byId("search").value).split(/\s+/).filter(Boolean);
  const found = words.length ? rows.filter((row) => words.every((word) => haystacks[row].includes(word))) : [];
  const note = found.length > 8 ? `and ${whole(found.length - 8)} more` : words.length && !found.length ? "No row matches." : "";
  byId("matches").replaceChildren(...found.slice(0, 8).map(rowLink), element("li", { className: "aside" }, note));
  return found;
}

const colourings = [
  ["Score", columns.score],
  ["First rating", data.firstRating],
  ["Region", data.regions.map((region) => (region ? Number(region.split(" ")[1]) : null))],
  ["Measures reported", columns.observed],
  ...data.contributions.map(([group, values]) => [`Added by ${group}`, values]),
  ...data.measures.map(({ label, values }) => [label, values]),
];

function trace(own, values, marker) {
  return {
    type: "scatter",
    mode: "markers",
    x: own.map((row) => columns.map_1[row]),
    y: own.map((row) => columns.map_2[row]),
    customdata: own,
    text: own.map((row) => `${inert(titleOf(row))}<br>rank ${whole(columns.rank[row])}; colour: ${values[row] === null ? "missing" : amount(values[row])}`),
    hoverinfo: "text",
    marker: { size: 5, ...marker },
  };
}

function draw() {
  const values = colourings[byId("colour").selectedIndex][1];
  const known = mapped.filter((row) => values[row] !== null);
  const ordered = known.map((row) => values[row]).sort((a, b) => a - b);
  const [cmin, cmax] = [0.01, 0.99].map((share) => ordered[Math.round(share * (ordered.length - 1))]);
  const ring = { type: "scatter", mode: "markers", x: [], y: [], hoverinfo: "skip", marker: { symbol: "circle-open", color: "#d00000", line: { width: 2.5 } } };
  const traces = [
    trace(mapped.filter((row) => values[row] === null), values, { color: "#d3dae1" }),
    trace(known, values, { color: known.map((row) => values[row]), colorscale: "Viridis", cmin, cmax, colorbar: { thickness: 12, outlinewidth: 0 } }),
    byId("map").data?.[2] ?? ring,
  ];
  const layout = { margin: { l: 4, r: 4, t: 4, b: 4 }, showlegend: false, hovermode: "closest", uirevision: 1, xaxis: { visible: false }, yaxis: { visible: false } };
  return Plotly.react("map", traces, layout, { responsive: true, displayModeBar: false });
}

byId("explorer").hidden = false;
byId("colour").append(...colourings.map(([label]) => element("option", {}, label)));
byId("colour").addEventListener("change", draw);
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && search().slice(0, 1).forEach(show));
draw().then((map) => map.on("plotly_click", ({ points }) => show(points[0].customdata)));
