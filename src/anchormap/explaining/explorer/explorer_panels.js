// The explorer's data, and what it shows of a group and of one patient.
const data = JSON.parse(byId("data").textContent);
function array(name, Kind) {
  if (!byId(`array-${name}`)) return undefined;
  const binary = atob(byId(`array-${name}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Kind(bytes.buffer);
}
const everybody = [...data.ids.keys()];
const firstRows = new Map(everybody.toReversed().map((row) => [data.ids[row], row]));
const person = Int32Array.from(data.ids, (id) => firstRows.get(id));
const [time, entry, weight] = ["time", "entry", "weight"].map((name) => array(name, Float64Array));
const [status_, isUnseen, images] = ["status", "is_unseen", "images"].map((name) => array(name, Uint8Array));
const [axes, imageLines] = ["axes", "image"].map((name) => array(name, Int32Array));
const outcome = { time, entry, weight, person, status: status_, origin: data.origin, early: data.early };
const [components, width, cells] = [array("components", Int16Array), data.variances[0].length, array("values", Float32Array)];
const columns = data.columns.map((column, at) => ({ ...column, values: cells.subarray(at * person.length, (at + 1) * person.length) }));
const inGroup = (name) => columns.filter(({ group }) => group === name);

const SIDES = [["Chosen", "#b34700"], ["The rest", "#55616d"]];
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
const nouns = (count) => `${whole(count)} ${data.noun}${count === 1 ? "" : "s"}`;
const people = (rows) => nouns(countPeople(person, rows));
const precise = (number) => String(Number(number.toPrecision(7))).replace("-", "−");
function printed({ values, levels, group }, row) {
  if (Number.isNaN(values[row])) return "missing";
  return levels ? levels[values[row]] : (group === "Model" ? amount : precise)(values[row]);
}

function table(heads, lines) {
  const head = element("tr", {}, ...heads.map((text) => element("th", {}, text)));
  const body = lines.map((line) => element("tr", {}, ...line.map((each) => cell(typeof each === "string" ? isolated(each) : each))));
  return element("div", { className: "scroll", tabIndex: 0 }, element("table", {}, element("thead", {}, head), element("tbody", {}, ...body)));
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Curves end where a twentieth of all are still followed, as the report's do.
const followUp = time?.filter((each) => each === each).sort();
const hasCompeting = status_?.includes(2);
function timeAxis() {
  const start = data.origin ?? 0;
  const end = [followUp[Math.floor(0.95 * (followUp.length - 1))], followUp.at(-1), start + 1].find((each) => each > start);
  const power = 10 ** Math.floor(Math.log10((end - start) / 5));
  const step = power * [1, 2, 5, 10].find((each) => (end - start) / (power * each) <= 5);
  const ticks = [0, 1, 2, 3, 4, 5].map((at) => step * (Math.ceil(start / step) + at)).filter((each) => each <= end);
  return { start, end, ticks };
}

function curvesFigure(curves, { start, end, ticks }) {
  const across = (moment) => Math.round(10 * (42 + (300 * (Math.min(Math.max(moment, start), end) - start)) / (end - start))) / 10;
  const down = (risk) => Math.round(10 * (10 + 170 * (hasCompeting ? 1 - risk : risk))) / 10;
  const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor, fill: "#55616d" }, text);
  const grid = [0, 0.25, 0.5, 0.75, 1].flatMap((risk) => [
    shape("path", { d: `M42 ${down(risk)}H342`, stroke: "#d9dee3" }),
    label(37, down(risk) + 4, "end", percent(hasCompeting ? risk : 1 - risk)),
  ]);
  const lines = curves.flatMap((curve, side) => {
    if (!curve) return [];
    // Steps within one tenth of a pixel are drawn as one.
    const steps = new Map(Array.from(curve.times, (moment, at) => [moment <= end ? across(moment) : null, down(curve.risk[at])]));
    const path = [...steps].map(([x, y]) => (x === null ? "H342" : `H${x}V${y}`)).join("");
    return shape("path", { d: `M42 ${down(0)}${path}`, fill: "none", stroke: SIDES[side][1], "stroke-width": 2, "stroke-dasharray": side ? "5 3" : "none" });
  });
  const times = [...ticks.map((each) => label(across(each), 196, "middle", amount(each))), label(192, 212, "middle", data.unit || "Time")];
  return shape("svg", { viewBox: "0 0 360 218", role: "img", "aria-label": "Observed curves. The table below has their values." }, ...grid, ...lines, ...times);
}

function survivalPanel(sides, countsSeen) {
  const counted = sides.map((rows) => rows.filter((row) => time[row] === time[row] && (countsSeen || isUnseen[row])));
  const [curves, axis] = [counted.map((rows) => observedRisk(outcome, rows)), timeAxis()];
  const said = (curve, moment) => {
    const found = curve?.by(moment);
    if (!found) return "–";
    return [`${percent(found[0])} (${percent(found[1])} to ${percent(found[2])})`, element("div", { className: "aside" }, `${whole(curve.followed(moment))} at risk`)];
  };
  const shown = [0, 1].filter((side) => sides[side].length);
  const names = sides[0].length ? SIDES.map(([name]) => name) : ["", "Everybody"];
  const keys = shown.map((side) => {
    const events = countPeople(person, counted[side].filter((row) => status_[row] === 1));
    const lack = curves[side] ? "" : counted[side].length ? " Too few were at risk early on for a curve." : " There is no curve.";
    return aside(swatch(SIDES[side][1]), `${names[side]}: ${people(counted[side])}, ${whole(events)} with the event.${lack}`);
  });
  const moments = data.horizons.length ? data.horizons : axis.ticks.filter((each) => each > axis.start);
  const notes = [
    !countsSeen && isUnseen.includes(0) && "Only those whom this map's model never learned from are counted.",
    weight && "Curves are weighted, and counts are not.",
    data.origin > 0 && `Risks are for those still free of the event at ${amount(data.origin)}.`,
    "Intervals are 95%.",
  ];
  return [
    element("h3", {}, hasCompeting ? "Observed risk of the event (Aalen-Johansen)" : "Observed survival (Kaplan-Meier)"),
    curvesFigure(curves, axis),
    ...keys,
    table(["Risk by", ...shown.map((side) => names[side])], moments.map((moment) => [`${amount(moment)} ${data.unit}`, ...shown.map((side) => said(curves[side], moment))])),
    aside(notes.filter(Boolean).join(" ")),
  ];
}

function swatch(background, className = "") {
  const made = element("span", { className: `swatch ${className}` });
  made.style.background = background;
  return made;
}

function apartPanel([chosen, rest]) {
  if (!chosen.length || !rest.length) return [];
  const listed = (head, own, most) => {
    const lines = differences(own, chosen, rest, weight).slice(0, most).map(({ column, level, mean, other, difference }) => [
      column.levels ? `${column.name}: ${column.levels[level]}` : column.name,
      ...[mean, other].map(column.levels ? percent : amount(mean) === amount(other) ? precise : amount),
      Number.isFinite(difference) ? difference.toFixed(2).replace("-", "−") : "no overlap",
    ]);
    if (!lines.length) return [];
    const chance = differenceByChance(own, chosen, rest, weight, person);
    const reach = Number.isFinite(chance) ? `a difference of ${chance.toFixed(2)}` : "no overlap";
    const yardstick = chance === undefined ? [] : [aside(`By chance alone, 1 in 20 random groups of this size reaches ${reach} in one of these.`)];
    return [table([head, "Chosen", "The rest", "Difference"], lines), ...yardstick];
  };
  return [
    element("h3", {}, "What sets them apart"),
    ...listed("Column", [...inGroup("Table"), ...(time ? [] : inGroup("Outcome"))], 8),
    ...listed("Model", inGroup("Model"), 4),
    aside(`${weight ? "Weighted means" : "Means"} and shares of all the chosen rows that have a value. Differences are in standard deviations, the largest first.`),
  ];
}

function picture(row) {
  if (!images || imageLines[row] < 0) return [];
  const [height, wide, channels] = data.image_shape;
  const image = new ImageData(wide, height);
  const start = imageLines[row] * height * wide * channels;
  image.data.set(image.data.map((_, at) => (at % 4 === 3 ? 255 : images[start + (at >> 2) * channels + (channels === 3 ? at % 4 : 0)])));
  const canvas = element("canvas", { width: wide, height, role: "img", ariaLabel: `Image of ${data.ids[row]}` });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return [canvas];
}

function tilesPanel(row) {
  const { tiles } = data;
  const own = tiles?.row.flatMap((each, at) => (each === row ? at : [])) ?? [];
  const place = (at) => `${tiles.index[at]}${tiles.x[at] === null ? "" : ` (${tiles.x[at]}, ${tiles.y[at]})`}`;
  const lines = own.map((at) => [tiles.anchor[at], tiles.item[at], place(at), amount(tiles.projection[at])]);
  return lines.length ? [element("h3", {}, "Its tiles that are most like each anchor"), table(["Anchor", "Item", "Index (x, y)", "Likeness"], lines)] : [];
}

function onePanel(row, neighbours, colour, open) {
  const shown = [...new Set([colour, ...inGroup("Outcome")])];
  const lines = neighbours.map(([other]) => [
    [element("button", { onclick: () => open(other) }, isolated(data.ids[other])), ...picture(other)],
    ...shown.map((column) => printed(column, other)),
    ...(data.texts ? [data.texts[other].replace(/^(.{120}).+/su, "$1…")] : []),
  ]);
  const held = Math.min(data.variances[axes[row]].reduce((total, share) => total + share), 1);
  return [
    element("h2", { tabIndex: -1 }, isolated(data.ids[row])),
    ...(isUnseen[row] ? [] : [aside("This map's model learned from this row.")]),
    ...picture(row),
    ...(images && imageLines[row] < 0 ? [aside("The page had no room for this image.")] : []),
    ...(data.texts?.[row] ? [element("blockquote", { dir: "auto", tabIndex: 0 }, data.texts[row])] : []),
    element("dl", {}, ...columns.map((column) => element("div", {}, element("dt", {}, isolated(column.name)), element("dd", {}, isolated(printed(column, row)))))),
    ...tilesPanel(row),
    element("h3", {}, "Its nearest neighbours"),
    table(["Id", ...shown.map(({ name }) => name), ...(data.texts ? ["Text"] : [])], lines),
    aside(`The nearest first, by Euclidean distance in ${width} principal components, which hold ${percent(held)} of the embedding's variance. They are ringed on the map.`),
  ];
}
