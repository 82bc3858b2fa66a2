// The explorer's map and controls.
const GAP = [70, 70, 70];
const [NEIGHBOURS, AXES_OFFERED] = [8, 8];
const planes = data.variances[0].slice(0, AXES_OFFERED).map((_, axis) => ({
  name: `Component ${axis + 1}`,
  group: "Embedding",
  axis,
  values: Float32Array.from(everybody, (row) => components[row * width + axis]),
}));
const offered = [...planes, ...columns];
const picked = (id) => offered[byId(id).value];
const isOnMap = (row) => axes[row] === Number(byId("axes").value);
let [map, chosen, colours, rings] = [null, new Uint8Array(person.length), [], []];
let opened;

function offer(id, options, first) {
  for (const label of new Set(options.map(({ group }) => group))) {
    const own = options.filter(({ group }) => group === label);
    byId(id).append(element("optgroup", { label }, ...own.map((each) => new Option(each.name, offered.indexOf(each)))));
  }
  byId(id).value = offered.indexOf(first);
}

const valuesOnMap = ({ values }) => everybody.map((row) => (isOnMap(row) && Number.isFinite(values[row]) ? values[row] : null));

function layOut() {
  const [x, y] = ["across", "up"].map((id) => valuesOnMap(picked(id)));
  const canvas = byId("frame").firstChild.cloneNode();
  byId("frame").firstChild.replaceWith(canvas);
  const nameOf = (row) => `${data.ids[row]}: ${printed(picked("colour"), row)}`;
  map = new PointMap(canvas, { x, y, nameOf, onPick: openOne, onView: describeView });
  canvas.addEventListener("pointercancel", () => trace([]));
  setDrawing(byId("draw").ariaPressed === "true");
  describeView();
  recolour();
}

function describeView() {
  const said = ["across", "up"].map((id, at) => {
    const { name, axis } = picked(id);
    const range = map.view.slice(2 * at, 2 * at + 2).map(amount).join(" to ");
    return `${name} ${id} (${axis === undefined ? range : `${percent(data.variances[byId("axes").value][axis])} of the variance`})`;
  });
  byId("extent").replaceChildren(...dotted([people([...map.points]), ...said]));
}

// A category's commonest levels get the colours, and its key chooses those who have it.
function recolour() {
  const { levels } = picked("colour");
  const values = valuesOnMap(picked("colour"));
  const key = (text, colour, test) => element("button", { title: "Choose these", onclick: () => choose(map.points.filter((row) => test(values[row]))) }, swatch(`rgb(${colour})`), isolated(text));
  let keys;
  if (levels) {
    const counts = levels.map(() => 0);
    for (const value of values) if (value !== null) counts[value]++;
    const present = [...levels.keys()].filter((level) => counts[level]);
    const named = present.toSorted((first, second) => counts[second] - counts[first]).slice(0, KIND_COLOURS.length).sort((first, second) => first - second);
    const others = [150, 130, 110];
    colours = values.map((value) => (value === null ? null : (KIND_COLOURS[named.indexOf(value)] ?? others)));
    keys = named.map((level, at) => key(levels[level], KIND_COLOURS[at], (value) => value === level));
    if (present.length > named.length) keys.push(key(`${present.length - named.length} others`, others, (value) => value !== null && !named.includes(value)));
  } else {
    const scale = colourScale(values);
    colours = scale.colours;
    keys = [`≤ ${amount(scale.low)}`, swatch(scale.gradient, "ramp"), `${scale.low === scale.high ? ">" : "≥"} ${amount(scale.high)}`];
  }
  if (map.points.some((row) => values[row] === null)) keys.push(key("missing", GAP, (value) => value === null));
  byId("legend").replaceChildren(...keys);
  showOne();
}

function paint() {
  const isAny = chosen.includes(1);
  const placed = rings.filter(({ point }) => map.x[point] !== null && map.y[point] !== null);
  map.update({ colours: colours.map((colour, row) => (isAny && !chosen[row] ? null : (colour ?? GAP))), rings: placed });
  remember();
}

// Back and a reload bring the page back as it was left. Rows are only places, so they hold for these data alone.
const CONTROLS = { colour: "value", across: "value", up: "value", axes: "value", add: "checked", seen: "checked" };
const fingerprint = `${byId("data").textContent.length} ${components.reduce((hash, each) => (31 * hash + each) | 0)}`;
function remember() {
  const controls = Object.entries(CONTROLS).map(([id, property]) => byId(id)[property]);
  history.replaceState({ fingerprint, controls, chosen, opened }, "");
}

function recall(state) {
  if (state?.fingerprint !== fingerprint) return;
  Object.entries(CONTROLS).forEach(([id, property], at) => (byId(id)[property] = state.controls[at]));
  ({ chosen, opened } = state);
}

const trace = (path) => byId("lasso").setAttribute("points", path.join(" "));
function setDrawing(isOn) {
  byId("draw").ariaPressed = isOn;
  byId("frame").classList.toggle("drawing-on", isOn);
  const onDrag = (path, isDone) => {
    trace(isDone ? [] : path);
    if (isDone && path.length > 2) choose(map.within(path));
  };
  map.update({ onDrag: isOn ? onDrag : null, view: map.view });
}

function choose(rows, isAdded = byId("add").checked) {
  if (!isAdded) chosen.fill(0);
  for (const row of rows) chosen[row] = 1;
  paint();
  showChosen();
}

// The rest are of the folds in which some were chosen, or a difference between folds would pass for the group's.
function showChosen() {
  const own = everybody.filter((row) => chosen[row]);
  const folds = new Set(own.map((row) => axes[row]));
  const sides = [own, everybody.filter((row) => !chosen[row] && (!own.length || folds.has(axes[row])))];
  const where = data.variances.length > 1 ? `, in ${folds.size} of ${data.variances.length} folds` : "";
  byId("count").textContent = own.length ? `${people(own)} chosen${where}` : "Nobody is chosen yet";
  byId("save").disabled = byId("clear").disabled = byId("use").hidden = !own.length;
  byId("survival").replaceChildren(...(time ? survivalPanel(sides, byId("seen").checked) : []));
  byId("apart").replaceChildren(...apartPanel(sides));
  stackAll();
}

function showOne() {
  const isShown = opened !== undefined && isOnMap(opened);
  const others = isShown ? everybody.filter((row) => isOnMap(row) && person[row] !== person[opened]) : [];
  const neighbours = nearest(components, width, opened, others, NEIGHBOURS);
  const follow = (row) => {
    openOne(row);
    byId("opened").firstChild.focus();
  };
  // The panel may lie screens below the map.
  byId("go-to").hidden = !isShown;
  if (isShown) byId("go-to").replaceChildren("Go to ", isolated(data.ids[opened]), " ↓");
  rings = isShown ? [{ point: opened, radius: 10 }, ...neighbours.map(([point]) => ({ point, radius: 5 }))] : [];
  byId("opened").replaceChildren(...(isShown ? onePanel(opened, neighbours, picked("colour"), follow) : []));
  stackAll();
  paint();
}

function openOne(row) {
  opened = row;
  byId("missed").textContent = `Opened ${data.ids[row]}, below.`;
  if (isOnMap(row)) return showOne();
  byId("axes").value = axes[row];
  layOut();
}

// The heading tells `--concept` that these were picked by somebody who could see their outcomes.
function saveIds() {
  const ids = new Set(data.ids.filter((_, row) => chosen[row]));
  const inert = (id) => (/^[-+=@\t\r]/.test(id) && !/^[-+][\d.]*$/.test(id) ? `'${id}` : id);
  const text = ["hand_picked_id", ...[...ids].map((id) => `"${inert(id).replaceAll('"', '""')}"`), ""].join("\n");
  const markForExcel = /[^\0-\x7f]/.test(text) ? "\ufeff" : "";
  element("a", { href: URL.createObjectURL(new Blob([markForExcel, text], { type: "text/csv" })), download: "chosen-ids.csv" }).click();
}

offer("colour", columns, columns[0]);
["across", "up"].forEach((id, at) => offer(id, offered.filter(({ levels }) => !levels), planes[at]));
byId("axes").append(...data.variances.map((_, at) => new Option(data.folds[at] ?? at + 1, at)));
for (const id of ["across", "up", "axes"]) byId(id).onchange = layOut;
byId("colour").onchange = recolour;
byId("seen").onchange = () => choose([], true);
byId("add").onchange = remember;
byId("go-to").onclick = () => byId("opened").firstChild.focus();
byId("draw").onclick = () => setDrawing(!map.onDrag);
byId("closer").onclick = () => map.move(1.5);
byId("further").onclick = () => map.move(1 / 1.5);
byId("clear").onclick = () => choose([], false);
byId("save").onclick = saveIds;
byId("in-view").onclick = () => {
  const [left, right, bottom, top] = map.view;
  choose(map.points.filter((row) => map.x[row] >= left && map.x[row] <= right && map.y[row] >= bottom && map.y[row] <= top));
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  const row = firstRows.get(byId("wanted").value.trim());
  if (row === undefined) byId("missed").textContent = "This page has no such id.";
  else openOne(row);
};
// A finger must still be able to scroll the page, so on a touch screen drawing starts off.
byId("draw").ariaPressed = matchMedia("(pointer: fine)").matches;
byId("explorer").hidden = false;
recall(history.state);
layOut();
showChosen();
