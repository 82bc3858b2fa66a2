// The model in use, as models/description.py gives it. A row is a Map by column, and a gap is null.
const CLIP = 6; // As in tables/encoding.py.
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const dot = (first, second) => sum(second.map((value, at) => value * first[at]));
const held = (value, low, high) => Math.min(Math.max(value, low), high);
const through = (layer, units) => layer.map((line) => dot(line, [...units, 1]));
const relu = (units) => units.map((unit) => Math.max(unit, 0));

// Lines end in their right-hand side. They are positive definite, so no pivot is needed.
const solve = (lines) => {
  lines.forEach((pivot, at) => {
    for (const line of lines.filter((each) => each !== pivot)) {
      const share = line[at] / pivot[at];
      pivot.forEach((value, place) => (line[place] -= share * value));
    }
  });
  return lines.map((line, at) => line.at(-1) / line[at]);
};

// Each missing number's mean, and each missing level's chance, given the row's other values.
const fillsOf = ({ columns, precision }, row) => {
  const gaps = [...columns.keys()].filter((at) => row.get(columns[at].column) === null);
  const known = columns.map(({ column, level, centre, spread, mean }) => {
    const value = row.get(column);
    return value === null ? 0 : held((Number(level === null ? value : value === level) - centre) / spread, -CLIP, CLIP) - mean;
  });
  const shifts = solve(gaps.map((at) => [...gaps.map((other) => precision[at][other]), dot(precision[at], known)]));
  return gaps.map((at, place) => ({ ...columns[at], value: columns[at].centre + columns[at].spread * (columns[at].mean - shifts[place]) }));
};

const factorOf = ({ column, marks, level = null, low, high, base, log, fill = 0 }, row, fills) => {
  const value = row.get(column);
  if (marks) return Number(value === null);
  const filled = () => fills.find((each) => each.column === column && each.level === level)?.value ?? fill;
  if (level !== null) return value === null ? filled() : Number(value === level);
  const number = held(value ?? filled(), low, high);
  return log ? Math.log(number / base) : number - base;
};

const outputsOf = ({ layers, head, style }, terms) => {
  const units = layers.reduce((before, layer, at) => through(layer, at ? relu(before) : before), terms);
  if (!layers.length) return through(head, units);
  return through(head, style === "unit" ? units.map((unit) => unit / Math.max(Math.hypot(...units), 1e-12)) : relu(units));
};

// No term lets a number count as further out than its own limits. With none, it stays as it is.
const counted = (factors, column, value) => {
  const own = factors.filter((each) => each.column === column && "low" in each);
  return value === null || !own.length ? value : held(value, Math.min(...own.map(({ low }) => low)), Math.max(...own.map(({ high }) => high)));
};
const factorsOf = ({ terms }) => terms.flatMap(([, own]) => own);

// One cause's log risk in each period. A level that it never saw is a gap.
const answerOf = (cause, given) => {
  const row = new Map(cause.levels.map(([column, levels]) => [column, !levels || levels.includes(given.get(column)) ? given.get(column) : null]));
  const heldFirst = factorsOf(cause).filter(({ first }) => first);
  row.forEach((value, column) => row.set(column, counted(heldFirst, column, value)));
  const fills = cause.filler ? fillsOf(cause.filler, row) : [];
  const terms = cause.terms.map(([weight, factors]) => factors.reduce((product, factor) => product * factorOf(factor, row, fills), weight));
  const outputs = cause.nets.map((net) => outputsOf(net, terms));
  const periods = cause.weights.map((_, at) => (outputs.length ? mean(outputs.map((each) => each[at])) : 0));
  return { fills, periods, logRisk: dot(cause.weights, periods) };
};

// After an update, the models answer as one. A cause that they don't know has one hazard for all.
const recalibrated = (answers, { causes }) =>
  causes.map(({ slope, periods }, cause) => {
    const known = answers.map((own) => own[cause]).filter(Boolean);
    const meanAt = (at) => mean(periods.map((places, model) => known[model].periods[places[at]]));
    return { periods: periods.length ? periods[0].map((_, at) => slope * meanAt(at)) : [0] };
  });

// The cumulative incidence by each time. Within a step, each cause keeps its share of the hazard.
const risksOf = (answers, { baselines, ends, reached }) => {
  const [own, other = own.map(() => 0)] = answers.map(({ periods }, cause) => {
    const edges = [0, ...ends[cause], Infinity];
    const hazardAt = (baseline) => dot(periods.map(Math.exp), periods.map((_, at) => held(baseline, edges[at], edges[at + 1]) - edges[at]));
    return [0, ...baselines[cause].map(hazardAt)];
  });
  const steps = own.slice(1).map((hazard, at) => {
    const [before, after] = [own[at] + other[at], hazard + other[at + 1]];
    return after > before ? ((Math.exp(-before) - Math.exp(-after)) * (hazard - own[at])) / (after - before) : 0;
  });
  return reached.map((number) => sum(steps.slice(0, number)));
};
