// The map, as the address asks for it. A `view` is [left, right, bottom, top].
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const MARGIN = { left: 26, bottom: 34 };
let colourings, mapped, wholeView, view, dragged;

function shade(share) {
  const place = Math.min(Math.max(share || 0, 0), 1) * (VIRIDIS.length - 1);
  const low = Math.min(Math.floor(place), VIRIDIS.length - 2);
  return `rgb(${VIRIDIS[low].map((part, at) => part + (place - low) * (VIRIDIS[low + 1][at] - part))})`;
}

function frame() {
  const { clientWidth, clientHeight } = byId("map");
  const [width, height] = [clientWidth - MARGIN.left, clientHeight - MARGIN.bottom];
  const x = (value) => MARGIN.left + (width * (value - view[0])) / (view[1] - view[0]);
  const y = (value) => (height * (view[3] - value)) / (view[3] - view[2]);
  const back = ([left, top]) => [view[0] + ((left - MARGIN.left) / width) * (view[1] - view[0]), view[3] - (top / height) * (view[3] - view[2])];
  return { width, height, x, y, back, of: (spot) => [x(detail.axes[0][spot]), y(detail.axes[1][spot])] };
}

// A zoomed map moves to the open row, if that lies outside it.
function askedView(open) {
  const zoom = (address().get("zoom") ?? "").split("_").map(Number);
  if (zoom.length !== 4 || !zoom.every(Number.isFinite) || zoom[0] >= zoom[1] || zoom[2] >= zoom[3]) return wholeView;
  return [0, 1].flatMap((axis) => {
    const [low, high, own] = [zoom[2 * axis], zoom[2 * axis + 1], detail.axes[axis][open]];
    return !isMapped(open) || (low <= own && own <= high) ? [low, high] : [own - (high - low) / 2, own + (high - low) / 2];
  });
}

function drawGuides(pen, { width, height, x, y }) {
  pen.clearRect(0, 0, MARGIN.left, height + MARGIN.bottom);
  pen.clearRect(0, height, width + MARGIN.left, MARGIN.bottom);
  Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#1c2733", textAlign: "center", textBaseline: "middle" });
  for (const [number, across, down] of detail.regionPlaces) if (y(down) < height) pen.fillText(number, detail.isScoreAcross ? 10 : x(across), y(down));
  if (!detail.isScoreAcross) return;
  for (const share of [0.1, 0.3, 0.5, 0.7, 0.9]) pen.fillText(points(view[0] + share * (view[1] - view[0])), MARGIN.left + share * width, height + 10);
  pen.fillText("Score", MARGIN.left + width / 2, height + 26);
}

function drawMap() {
  const [canvas, open] = [byId("map"), spots.get(data.ids.indexOf(address().get("row")))];
  const { key, values, printed = amount } = colourings.find((each) => each.key === address().get("colour")) ?? colourings[0];
  view = askedView(open);
  byId("colour").value = key;
  byId("reset").disabled = view === wholeView;
  const ordered = mapped.map((spot) => values[spot]).filter((value) => value !== null).sort((a, b) => a - b);
  const [low, high] = [0.01, 0.99].map((share) => ordered[Math.round(share * (ordered.length - 1))] ?? 0);
  byId("legend").replaceChildren(printed(low), element("i", { style: `background: linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(shade)})` }), printed(high));
  const [place, pen, sharpness] = [frame(), canvas.getContext("2d"), Math.max(devicePixelRatio, 2)];
  Object.assign(canvas, { width: sharpness * canvas.clientWidth, height: sharpness * canvas.clientHeight });
  pen.scale(sharpness, sharpness);
  const circle = (spot, radius, style, paint) => {
    Object.assign(pen, style).beginPath();
    pen.arc(...place.of(spot), radius, 0, 7);
    pen[paint]();
  };
  const radius = mapped.length > 1000 && view === wholeView ? 1.7 : 3;
  for (const spot of mapped) circle(spot, radius, { fillStyle: values[spot] === null ? "#d3dae1" : shade((values[spot] - low) / (high - low)) }, "fill");
  for (const spot of isMapped(open) ? [...nearest(open), open] : []) circle(spot, spot === open ? 9 : 4.5, { strokeStyle: "#d00000", lineWidth: 2 }, "stroke");
  drawGuides(pen, place);
}

function spotAt(point) {
  const { of } = frame();
  const distances = mapped.map((spot) => Math.hypot(...of(spot).map((own, axis) => own - point[axis])));
  const least = Math.min(...distances);
  return least < 14 ? mapped[distances.indexOf(least)] : undefined;
}

function changeView(changes) {
  setView(changes);
  drawMap();
}

function listenToMap(canvas) {
  const pointOf = (event) => [event.offsetX, event.offsetY];
  canvas.onpointerdown = (event) => (dragged = pointOf(event));
  canvas.onpointerleave = () => {
    dragged = undefined;
    byId("box").hidden = true;
  };
  canvas.onpointermove = (event) => {
    const [left, top] = pointOf(event);
    if (dragged) Object.assign(byId("box"), { hidden: false, style: `left: ${Math.min(left, dragged[0])}px; top: ${Math.min(top, dragged[1])}px; width: ${Math.abs(left - dragged[0])}px; height: ${Math.abs(top - dragged[1])}px` });
    const row = detail.rows[spotAt([left, top])];
    canvas.title = row === undefined ? "" : `${titleOf(row)}: rank ${whole(columns.rank[row])}`;
  };
  canvas.onpointerup = (event) => {
    const [start, end] = [dragged ?? pointOf(event), pointOf(event)];
    canvas.onpointerleave();
    if (start.every((own, axis) => Math.abs(own - end[axis]) > 8)) {
      const corners = [start, end].map(frame().back);
      const zoom = [0, 1].flatMap((axis) => corners.map((corner) => Number(corner[axis].toPrecision(6))).sort((a, b) => a - b));
      changeView({ zoom: zoom.join("_") });
    } else if (spotAt(end) !== undefined) openRow(data.ids[detail.rows[spotAt(end)]]);
  };
  new ResizeObserver(drawMap).observe(canvas);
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
  mapped = [...detail.rows.keys()].filter(isMapped);
  wholeView = detail.axes.slice(0, 2).flatMap((axis) => {
    const [low, high] = [Math.min, Math.max].map((end) => end(...mapped.map((spot) => axis[spot])));
    return [low - 0.03 * (high - low || 1), high + 0.03 * (high - low || 1)];
  });
  byId("colour").append(...colourings.map(({ key, label }) => element("option", { value: key }, label)));
  byId("colour").onchange = ({ target }) => changeView({ colour: target.value });
  byId("reset").onclick = () => changeView({ zoom: "" });
  listenToMap(byId("map"));
}
