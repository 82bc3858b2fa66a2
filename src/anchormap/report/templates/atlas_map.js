// The map, as the address asks for it.
let colourings;
// Plotly reads tags in its labels.
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function trace(own, marker) {
  return { type: "scatter", mode: "markers", x: own.map((spot) => detail.axes[0][spot]), y: own.map((spot) => detail.axes[1][spot]), marker };
}

function dots(own, values, marker) {
  const text = (spot) => `${inert(titleOf(detail.rows[spot]))}<br>rank ${whole(columns.rank[detail.rows[spot]])}; colour: ${values[spot] === null ? "missing" : amount(values[spot])}`;
  return { ...trace(own, { size: 5, ...marker }), customdata: own, text: own.map(text), hoverinfo: "text" };
}

function rings(spot) {
  const own = isMapped(spot) ? [...nearest(spot), spot] : [];
  return { ...trace(own, { symbol: "circle-open", color: "#d00000", line: { width: 2.5 }, size: own.map((each) => (each === spot ? 17 : 9)) }), hoverinfo: "skip" };
}

function drawMap() {
  const asked = address();
  const { key, values } = colourings.find((each) => each.key === asked.get("colour")) ?? colourings[0];
  const zoom = (asked.get("zoom") ?? "").split("_").map(Number);
  const isZoomed = zoom.length === 4 && zoom.every(Number.isFinite);
  byId("colour").value = key;
  byId("reset").disabled = !isZoomed;
  const mapped = [...detail.rows.keys()].filter(isMapped);
  const known = mapped.filter((spot) => values[spot] !== null);
  const color = known.map((spot) => values[spot]);
  const ordered = color.toSorted((a, b) => a - b);
  const [cmin, cmax] = [0.01, 0.99].map((share) => ordered[Math.round(share * (ordered.length - 1))]);
  const traces = [
    dots(mapped.filter((spot) => values[spot] === null), values, { color: "#d3dae1" }),
    dots(known, values, { color, colorscale: "Viridis", cmin, cmax, colorbar: { thickness: 12, outlinewidth: 0 } }),
    rings(spots.get(data.ids.indexOf(asked.get("row")))),
  ];
  const axis = (at) => ({ visible: false, ...(isZoomed ? { range: zoom.slice(at, at + 2) } : { autorange: true }) });
  const layout = { margin: { l: 4, r: 4, t: 4, b: 4 }, showlegend: false, hovermode: "closest", xaxis: axis(0), yaxis: axis(2) };
  return Plotly.react("map", traces, layout, { responsive: true, displayModeBar: false, doubleClick: "autosize", showTips: false });
}

function listenToMap(map) {
  map.on("plotly_click", ({ points: [point] }) => openRow(data.ids[detail.rows[point.customdata]]));
  map.on("plotly_relayout", (changes) => {
    if (!Object.keys(changes).some((name) => name.includes("range"))) return;
    const { xaxis, yaxis } = map.layout;
    const zoom = xaxis.autorange && yaxis.autorange ? "" : [...xaxis.range, ...yaxis.range].map((end) => Number(end.toPrecision(6))).join("_");
    setView({ zoom });
    byId("reset").disabled = !zoom;
  });
}

function startMap() {
  const own = (name) => detail.rows.map((row) => columns[name][row]);
  colourings = [
    { key: "score", label: "Score", values: own("score") },
    { key: "band", label: "Band", values: own("band") },
    { key: "region", label: "Region", values: detail.regions.map((region) => (region ? Number(region.split(" ")[1]) : null)) },
    { key: "observed", label: "Measures reported", values: own("observed") },
    { key: "first", label: "First rating, before the nets", values: detail.firstRating },
    ...detail.contributions.map(({ group, label, values }) => ({ key: `group.${group}`, label: `Added by ${label}`, values })),
    ...detail.measures.map(({ name, label, values }) => ({ key: `measure.${name}`, label, values })),
  ].filter(({ values }) => values.some((value) => value !== null));
  byId("colour").append(...colourings.map(({ key, label }) => element("option", { value: key }, label)));
  const change = (view) => {
    setView(view);
    drawMap();
  };
  byId("colour").addEventListener("change", ({ target }) => change({ colour: target.value }));
  byId("reset").addEventListener("click", () => change({ zoom: "" }));
}
