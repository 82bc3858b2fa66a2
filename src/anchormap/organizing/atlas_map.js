// The map, as the address asks for it.
// Of more rows, only the open one and its look-alikes are named until the reader zooms in.
const NAMED_ROWS = 300;
let colourings, map;

// A zoomed map moves to the open row, if that lies outside it.
function askedView(open) {
  const zoom = (address().get("zoom") ?? "").split("_").map(Number);
  if (zoom.length !== 4 || !zoom.every(Number.isFinite) || zoom[0] >= zoom[1] || zoom[2] >= zoom[3]) return null;
  return [0, 1].flatMap((axis) => {
    const [low, high, own] = [zoom[2 * axis], zoom[2 * axis + 1], detail.axes[axis][open]];
    return !isMapped(open) || (low <= own && own <= high) ? [low, high] : [own - (high - low) / 2, own + (high - low) / 2];
  });
}

function colourMap() {
  const { key, values, printed = amount } = colourings.find((each) => each.key === address().get("colour")) ?? colourings[0];
  const { low, high, gradient, colours } = colourScale(values);
  const isRegion = key === "region";
  byId("colour").value = key;
  byId("legend").replaceChildren(...(isRegion ? [] : [printed(low), element("i", { style: `background: ${gradient}` }), printed(high)]));
  map.update({ colours: isRegion ? values.map((number) => KIND_COLOURS[number - 1]) : colours });
}

function markMap() {
  const open = spots.get(data.ids.indexOf(address().get("row")));
  const marked = isMapped(open) ? [open, ...nearest(open).map((row) => spots.get(row)).filter(isMapped)] : [];
  const inView = map.points.filter((spot) => detail.axes.every((axis, at) => map.view[2 * at] <= axis[spot] && axis[spot] <= map.view[2 * at + 1]));
  const others = inView.length > NAMED_ROWS ? [] : [...inView].filter((spot) => !marked.includes(spot));
  map.update({ rings: marked.map((point) => ({ point, radius: point === open ? 9 : 5 })), labels: [...marked, ...others] });
  byId("reset").disabled = map.isWhole;
}

function drawMap() {
  map.update({ view: askedView(spots.get(data.ids.indexOf(address().get("row")))) });
  colourMap();
  markMap();
}

function startMap() {
  const own = (name) => detail.rows.map((row) => columns[name][row]);
  colourings = [
    { key: "region", label: "Region", values: detail.regions.map((region) => (region ? Number(region.split(" ")[1]) : null)) },
    { key: "score", label: "Score", values: own("score") },
    { key: "band", label: "Band", values: own("band") },
    { key: "observed", label: "Measures reported", values: own("observed") },
    { key: "first", label: "Rating of its cards", values: detail.firstRating },
    ...detail.contributions.map(({ group, label, values }) => ({ key: `group.${group}`, label: `Added by ${label}`, values })),
    ...detail.measures.map((measure) => ({ ...measure, key: `measure.${measure.name}`, printed: (value) => inUnits(value, measure.form) })),
  ].filter(({ values }) => values.some((value) => value !== null));
  const [x, y] = detail.axes.map((axis) => axis.map((value, spot) => (isMapped(spot) ? value : null)));
  const onView = (view) => {
    setView({ zoom: view?.map((edge) => Number(edge.toPrecision(7))).join("_") });
    markMap();
  };
  map = new PointMap(byId("map"), { x, y, onView, nameOf: (spot) => titleOf(detail.rows[spot]), onPick: (spot) => openRow(data.ids[detail.rows[spot]]) });
  map.update({ badges: detail.regionPlaces.map(([text, across, up]) => ({ text, x: across, y: up })) });
  byId("colour").append(...colourings.map(({ key, label }) => element("option", { value: key }, label)));
  byId("colour").onchange = ({ target }) => {
    setView({ colour: target.value });
    colourMap();
  };
  for (const [id, factor] of Object.entries({ closer: 2, further: 0.5, reset: 0 })) byId(id).onclick = () => map.move(factor);
}
