// What a question shows. One screen has a line for each group that differs, and for each measure that its group's line
// doesn't speak for. The list of every measure that differs is a tap away.
const SCREEN = {
  lines: 13, // What a phone holds: a group, and six of its measures against six others.
  small: 3, // So few measures are read as fast as their group, and their values say more.
};

// A profile is even in a group if one rung gives all the group's measures their values.
const isEven = (pool, profile, columns) => pool.measures[0].z.some((_, rung) => columns.every((at) => pool.measures[at].z[rung] === pool.measures[at].z[pool.rungOf(profile, at)]));

// The groups in which a pair differs, in the table's order. Each has the `measures` that differ, and of those the
// `telling` ones, most urgent first: the worst, which a veto may stop, or without a direction those furthest apart.
function differences(pool, pair) {
  const parts = new Map();
  pool.measures.forEach(({ label, group, direction, ...ladder }, at) => {
    const rungs = pair.map((profile) => pool.rungOf(profile, at));
    if (rungs[0] === rungs[1]) return;
    const [z, texts, places] = [ladder.z, ladder.texts, ladder.places].map((own) => rungs.map((rung) => own[rung]));
    if (!parts.has(group)) parts.set(group, []);
    parts.get(group).push({ label, direction, texts, places, urgency: direction ? -Math.min(...z) : Math.abs(z[0] - z[1]) });
  });
  return [...parts].map(([label, measures]) => {
    const group = measures.some(({ direction }) => direction) && pool.groups.find((own) => own.label === label);
    const isWhole = group && group.columns.length > SCREEN.small && pair.every((profile) => isEven(pool, profile, group.columns));
    const telling = measures.filter(({ direction, urgency }) => !isWhole || !direction || urgency > -pool.alarming);
    return { label, measures, isWhole, places: group && pair.map((profile) => group.places[profile]), telling: telling.sort((one, other) => other.urgency - one.urgency) };
  });
}

// The groups take the screen's lines in turns, so that a long list can't crowd out a short one.
function onScreen(parts) {
  const turns = parts.flatMap(({ telling }) => telling.map((measure, turn) => ({ measure, turn }))).sort((one, other) => one.turn - other.turn);
  return new Set(turns.slice(0, SCREEN.lines - parts.length).map(({ measure }) => measure));
}

const beaten = (place) => `${Math.min(Math.max(place, 1), 99)}%`;

function line(className, label, note, texts, places, isDirected) {
  const value = (text, side) => {
    const bar = element("span", { className: `bar${isDirected ? "" : " plain"}`, style: `--place: ${places[side]}%` });
    return cell([text, bar], `number ${"ab"[side]}${isDirected && places[side] > places[1 - side] ? " better" : ""}`);
  };
  const name = element("div", {}, isolated(label), " ", element("span", { className: "aside" }, note));
  return element("tr", { className }, element("th", { scope: "row", colSpan: texts.length ? 1 : 3 }, name), ...texts.map(value));
}

function groupLines({ label, measures, places, isWhole }, shown) {
  const cut = `${shown.length} ${places ? "worst" : "widest gaps"} of ${measures.length} below`;
  const note = shown.length && shown.length < measures.length ? cut : !places ? "" : isWhole && !shown.length ? "throughout" : "as a whole";
  const measureLine = (own) => line("measure", own.label, ["(less\u00a0is\u00a0better)", "(the bar shows how much)", ""][own.direction + 1], own.texts, own.places, own.direction);
  return element("tbody", {}, line("group", label, note, places ? places.map((place) => `beats ${beaten(place)}`) : [], places, true), ...shown.map(measureLine));
}

// The two are at the median wherever they agree, except in a probe for a veto, where both are good.
function restOf(pool, [a, b], parts, noun) {
  const isMedian = (at) => pool.rungOf(a, at) === pool.middle;
  const good = pool.groups.filter(({ label, columns }) => !parts.some((part) => part.label === label) && !columns.every(isMedian));
  if (good.length) return `In the other groups both beat about ${beaten(Math.round(sum(good.map(({ places }) => places[a])) / good.length))}.`;
  const shared = [...pool.measures.keys()].filter((at) => pool.rungOf(a, at) === pool.rungOf(b, at));
  return !shared.length ? "" : shared.every(isMedian) ? `In all else both are like the median ${noun}.` : "In all else they are equal.";
}

function showProfiles(pool, pair, noun) {
  const parts = differences(pool, pair);
  const [seen, count] = [onScreen(parts), sum(parts.map(({ measures }) => measures.length))];
  const fill = (table, isShown) => table.replaceChildren(table.tHead, ...parts.map((part) => groupLines(part, part.measures.filter(isShown))));
  fill(byId("profiles"), (measure) => seen.has(measure));
  fill(byId("measures"), () => true);
  pair.forEach((profile, side) => (byId("profiles").tHead.querySelector(`.${"ab"[side]}`).dataset.profile = profileName(profile)));
  byId("rest").textContent = restOf(pool, pair, parts, noun);
  byId("count").textContent = count > 1 ? `all ${whole(count)} measures that differ` : "the measure that differs";
}
