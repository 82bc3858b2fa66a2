// The panel of the open row.
const reportTitle = document.title;
const isMapped = (spot) => spot !== undefined && columns.score[detail.rows[spot]] !== null;
const measuresOf = (group) => detail.measures.filter((measure) => measure.group === group);

// A look-alike is a row, which the page may not hold in detail.
const nearest = (spot) => detail.nearest.map((rows) => rows[spot]).filter((row) => row >= 0);

function band(row) {
  if (columns.band[row] === null) return `Not rated: ${data.notes[columns.note[row]][1]}. `;
  const [low, high] = [columns.band_low?.[row], columns.band_high?.[row]];
  const moved = !low ? "" : low === high ? "It keeps that under every other choice tried. " : `Other choices put it in band ${low} to ${high}. `;
  const chance = columns.chance[row] > 99 && columns.rank_low[row] === columns.rank_high[row] ? "" : `, with a probability of ${chanceOf(row)}`;
  return `Band ${columns.band[row]} of ${data.bands} (1 is the worst)${chance}. ${moved}`;
}

function standing(row) {
  if (columns.score[row] === null) return "No score.";
  if (columns.rank[row] === null) return `${band(row)}Score ${points(columns.score[row])}, with no rank.`;
  const ranges = [rankInterval(row) && `${rankInterval(row)} (90% interval)`, otherRanks(row)].filter(Boolean);
  const interval = ranges.length ? `, and could be ${ranges.join(", or ")}` : "";
  const peerBand = columns.peer_band?.[row] ? `, in band ${columns.peer_band[row]}` : "";
  const peers = columns.band[row] && columns.peer_rank?.[row] ? ` Among its ${whole(columns.peer_rows[row])} peers it ranks ${whole(columns.peer_rank[row])}${peerBand}.` : "";
  return `${band(row)}Score ${points(columns.score[row])}. It ranks ${whole(columns.rank[row])} of ${whole(data.scored)}${interval}.${peers}`;
}

function contributions(spot) {
  const parts = detail.contributions.toSorted((a, b) => b.values[spot] - a.values[spot]);
  const largest = Math.max(...parts.map(({ values }) => Math.abs(values[spot])), 1e-12);
  const lines = parts.map(({ group, label, values }) => {
    const value = values[spot];
    const own = measuresOf(group);
    const isAbsent = own.length > 0 && own.every((measure) => measure.values[spot] === null);
    const bar = element("i", { className: value >= 0 ? "up" : "down" });
    bar.style.width = `${(50 * Math.abs(value)) / largest}%`;
    const name = [isolated(label), ...(isAbsent ? [element("span", { className: "aside" }, " (no data)")] : [])];
    const size = `${value > 0 ? "+" : value < 0 ? "−" : ""}${points(Math.abs(value))}`;
    return element("tr", {}, cell(name), cell(element("span", { className: "swing" }, bar)), cell(size, "number"));
  });
  const total = (label, value) => element("tr", { className: "total" }, element("th", { colSpan: 2, scope: "row" }, label), cell(points(value), "number"));
  return element("table", { id: "parts" }, total(`Start: an average ${data.noun}`, detail.base), ...lines, total("Its score", columns.score[detail.rows[spot]]));
}

function strip({ values, direction }, spot) {
  const made = element("span", { className: "strip" });
  if (values[spot] === null) return "";
  const known = values.filter((value) => value !== null);
  const below = known.reduce((sum, value) => sum + (Math.sign((direction || 1) * (values[spot] - value)) + 1) / 2, 0);
  made.appendChild(element("i", {})).style.left = `${(100 * below) / known.length}%`;
  return made;
}

function profile(spot) {
  const heads = ["Measure", `This ${data.noun}`, "Median", "Worse to better"].map((text, at) => element("th", { className: ["", "number", "number", ""][at] }, text));
  const line = (measure) => {
    const value = measure.values[spot] === null ? "missing" : inUnits(measure.values[spot], measure.form);
    const label = [isolated(measure.label), measure.direction ? "" : " (no direction; higher is to the right)"];
    return element("tr", {}, cell(label), cell(value, "number"), cell(inUnits(measure.median, measure.form), "number"), cell(strip(measure, spot)));
  };
  const groups = detail.contributions.filter(({ group }) => measuresOf(group).length);
  const lines = groups.flatMap(({ group, label }) => [element("tr", {}, element("th", { colSpan: 4 }, isolated(label))), ...measuresOf(group).map(line)]);
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...lines));
  return element("details", {}, element("summary", {}, "Every measure of ", isolated(titleOf(detail.rows[spot]))), table);
}

function reasons(spot) {
  if (spot === undefined) return [aside("The table is too large for the page to hold its measures. The command “anchormap why”, with its id as --row, gives its sheet.")];
  const peer = (row) => element("li", {}, ...nameCell(row), ` · score\u00a0${points(columns.score[row])}`);
  const peers = detail.axes && columns.band[detail.rows[spot]] ? [element("h3", {}, "Most like it"), aside(`It lies in ${detail.regions[spot]} of the map. `, element("span", { className: "screen-only" }, isolated(detail.regionWords[detail.regions[spot]] ?? ""), ".")), element("ul", { className: "peers" }, ...nearest(spot).map(peer))] : [];
  const gaps = detail.measures.some(({ values }) => values[spot] === null) ? [aside(detail.gaps === "fill" ? "What it doesn't report is estimated from what it does, and the bars include that." : "What it doesn't report passes its weight to what it does.")] : [];
  return [element("h3", {}, "What raises and lowers its score"), contributions(spot), ...gaps, ...peers];
}

function printRow() {
  document.body.classList.add("row-only");
  addEventListener("afterprint", () => document.body.classList.remove("row-only"), { once: true });
  print();
}

function rowPanel(row) {
  const described = data.describing.filter(([, cells]) => cells[row]).map(([column, cells]) => `${column}: ${cells[row]}`);
  const flag = flagOf(row) && ` Flagged: ${flagOf(row)}.`;
  return [
    element("h3", { tabIndex: -1 }, isolated(titleOf(row))),
    aside(...dotted([`id: ${data.ids[row]}`, ...described])),
    element("p", {}, `${standing(row)} It reports ${columns.observed[row]} of ${detail.measures.length} measures.${flag}`),
    ...(columns.score[row] === null ? [] : reasons(spots.get(row))),
    element("p", { className: "aside screen-only" }, element("button", { type: "button", onclick: printRow }, `Print this ${data.noun}`), " The address in the browser's bar opens it."),
  ];
}

function showRow(id) {
  const row = data.ids.indexOf(id);
  const hint = id === null ? `Choose a ${data.noun} above${detail.axes ? ", or click a point," : ""} to see what raises and lowers its score.` : `No ${data.noun} has the id “${id}”. Search for it above.`;
  byId("row").replaceChildren(...(row < 0 ? [aside(hint)] : rowPanel(row)));
  byId("profile").replaceChildren(...(spots.has(row) ? [profile(spots.get(row))] : []));
  byId("explorer").classList.toggle("screen-only", row < 0);
  document.title = row < 0 ? reportTitle : `${titleOf(row)} · ${reportTitle}`;
}
