// The explorer's arithmetic. `rows` are places in the arrays of an outcome or a column.

// The Aalen-Johansen risk of the event, which without competing events is one less Kaplan-Meier, as survival/curves.py
// has it. `outcome` has time, status (1 the event, 2 another) and person, and may have entry, weight, origin and early.
// Returns null where late entry leaves no curve from the origin.
function observedRisk(outcome, rows) {
  const { time, status, entry, weight, person, origin = -Infinity, early = -Infinity } = outcome;
  const times = Float64Array.from(rows, (row) => time[row]).sort().filter((each, at, all) => each !== all[at - 1]);
  const upTo = (moment) => {
    let [low, high] = [0, times.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (times[middle] <= moment) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  const zeros = () => new Float64Array(times.length + 1);
  const [first, last] = [rows.map((row) => (entry ? upTo(entry[row]) : 0)), rows.map((row) => upTo(time[row]) - 1)];
  const [atRisk, own, ended, before, risk] = Array.from({ length: 5 }, zeros);
  rows.forEach((row, at) => {
    const size = weight?.[row] ?? 1;
    atRisk[last[at]] += size;
    if (first[at]) atRisk[first[at] - 1] -= size;
    if (status[row] && time[row] > origin) ended[last[at]] += size;
    if (status[row] === 1 && time[row] > origin) own[last[at]] += size;
  });
  for (let at = times.length - 1; at > 0; at--) atRisk[at - 1] += atRisk[at];
  before[0] = 1;
  times.forEach((_, at) => {
    atRisk[at] = Math.max(atRisk[at], ended[at], 1e-300);
    own[at] /= atRisk[at];
    ended[at] /= atRisk[at];
    risk[at] = (risk[at - 1] ?? 0) + before[at] * own[at];
    before[at + 1] = before[at] * (1 - ended[at]);
  });
  const hasEntered = (row, moment) => !entry || entry[row] < moment || entry[row] <= origin;
  const followed = (moment) => countPeople(person, rows.filter((row) => time[row] >= moment && hasEntered(row, moment)));
  const end = times.find((_, at) => risk[at] >= 1 - 1e-12) ?? Infinity;
  if (!rows.length || (entry && (followed(early) < 3 || rows.filter((row) => entry[row] >= end).length > 0.02 * rows.length))) return null;

  // Greenwood's error where that holds, and otherwise the infinitesimal jackknife, summed within each person.
  const isPlain = !weight && person.every((own, row) => own === row) && rows.every((row) => status[row] < 2);
  function error(count, value) {
    if (isPlain) return (1 - value) * Math.sqrt(own.subarray(0, count).reduce((total, hazard, at) => total + hazard / (1 - hazard) / atRisk[at], 0));
    const [byEvent, byEnd, exposure, sums] = [zeros(), zeros(), zeros(), new Float64Array(time.length)];
    times.forEach((moment, at) => {
      if (at < count && moment > origin) {
        byEvent[at] = before[at] / atRisk[at];
        byEnd[at] = ended[at] < 1 - 1e-12 ? (value - risk[at]) / (1 - ended[at]) / atRisk[at] : 0;
      }
      exposure[at + 1] = exposure[at] + byEvent[at] * own[at] - byEnd[at] * ended[at];
    });
    rows.forEach((row, at) => {
      const jump = (status[row] === 1) * byEvent[last[at]] - (status[row] > 0) * byEnd[last[at]];
      sums[person[row]] += (weight?.[row] ?? 1) * (jump - exposure[last[at] + 1] + exposure[first[at]]);
    });
    return Math.sqrt(sums.reduce((total, each) => total + each ** 2, 0));
  }

  // The risk and its 95% interval, on the log-log scale; at 0 or 1, the exact binomial one. Null past the follow-up.
  function by(moment) {
    const value = risk[upTo(moment) - 1] ?? 0;
    if (value >= 1 - 1e-12) return [1, 0.025 ** (1 / countPeople(person, rows.filter((row) => status[row] === 1))), 1];
    if (moment > times.at(-1)) return null;
    if (!value) return [0, 0, 1 - 0.025 ** (1 / Math.max(followed(moment), 1))];
    const free = 1 - value;
    const margin = Math.exp(Math.min((1.959963984540054 * error(upTo(moment), value)) / (free * -Math.log(free)), 50));
    return [value, 1 - free ** (1 / margin), 1 - free ** margin];
  }
  return { times, risk, by, followed };
}

function countPeople(person, rows) {
  const isCounted = new Uint8Array(person.length);
  return rows.reduce((count, row) => count + (isCounted[person[row]] ? 0 : (isCounted[person[row]] = 1)), 0);
}

// The weighted mean and variance of a number, or of each level's indicator, among the rows that have a value.
function moments({ values, levels }, rows, weight) {
  const sums = new Float64Array(levels?.length ?? 1);
  let [total, squares] = [0, 0];
  for (const row of rows) {
    const value = values[row];
    const size = weight?.[row] ?? 1;
    if (value !== value || !size) continue;
    total += size;
    if (levels) sums[value] += size;
    else {
      const step = value - sums[0];
      sums[0] += (size / total) * step;
      squares += size * step * (value - sums[0]);
    }
  }
  if (!total) return [];
  return levels ? Array.from(sums, (sum) => [sum / total, (sum / total) * (1 - sum / total)]) : [[sums[0], squares / total]];
}

// Each column's standardised mean difference, the largest first. A column that never varies has none.
// A category goes by the level that differs most. Of two that mirror each other, that is the one in excess.
function differences(columns, chosen, rest, weight) {
  const lines = columns.flatMap((column) => {
    const [ours, theirs] = [chosen, rest].map((rows) => moments(column, rows, weight));
    if (!ours.length || !theirs.length) return [];
    const each = ours.map(([mean, variance], level) => {
      const [other, spread] = theirs[level];
      return { column, level, mean, other, difference: (mean - other) / Math.sqrt((variance + spread) / 2) };
    });
    const varied = each.filter(({ difference }) => !Number.isNaN(difference));
    const size = ({ difference }) => (difference > 0 ? difference + 1e-9 : Math.min(-difference, Number.MAX_VALUE));
    return varied.length ? varied.reduce((best, line) => (size(line) > size(best) ? line : best)) : [];
  });
  return lines.sort((first, second) => Math.abs(second.difference) - Math.abs(first.difference) || 0);
}

// The largest difference that 19 in 20 random groups of as many people stay within: the second largest of 39 draws.
// Undefined where both sides are so large that it would be slight, and slow to find.
function differenceByChance(columns, chosen, rest, weight, person) {
  const [DRAWS, MOST_DRAWN, MOST_OTHERS] = [39, 500, 1500];
  const [ours, theirs] = [chosen, rest].map((rows) => countPeople(person, rows));
  const size = Math.min(ours, theirs);
  if (size > MOST_DRAWN) return undefined;
  const rowsOf = new Map();
  for (const row of [...chosen, ...rest].sort((first, second) => first - second)) (rowsOf.get(person[row]) ?? rowsOf.set(person[row], []).get(person[row])).push(row);
  const [pool, end] = [[...rowsOf.values()], Math.min(rowsOf.size, size + MOST_OTHERS)];
  let state = 1;
  const largest = Float64Array.from({ length: DRAWS }, () => {
    for (let at = 0; at < end; at++) {
      state = (state * 48271) % 2147483647;
      const other = at + (state % (pool.length - at));
      [pool[at], pool[other]] = [pool[other], pool[at]];
    }
    const sides = [pool.slice(0, size).flat(), pool.slice(size, end).flat()];
    if (size < ours) sides.reverse();
    return Math.abs(differences(columns, ...sides, weight)[0]?.difference ?? 0);
  });
  return largest.sort().at(-2);
}

// The nearest of some rows to one, as [row, Euclidean distance], where each row has `width` of the `components`.
function nearest(components, width, row, among, most) {
  const found = [];
  for (const other of among) {
    let squared = 0;
    for (let axis = 0; axis < width; axis++) squared += (components[row * width + axis] - components[other * width + axis]) ** 2;
    if (found.length === most && squared >= found[most - 1][1]) continue;
    found.push([other, squared]);
    found.sort((first, second) => first[1] - second[1]).splice(most);
  }
  return found.map(([other, squared]) => [other, Math.sqrt(squared)]);
}
