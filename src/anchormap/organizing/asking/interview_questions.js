// Which question comes next. A `state` follows from the answers alone, so Undo and a saved file lead to the same one.
// Most questions are the trade that would teach most about the ranking. The others look for a veto, or come again.
const PLAN = {
  first: 8, // The first check comes after so many trades,
  every: 3, // and then one question in so many is a check.
  whole: 8, // So many are about whole groups, before any is about the measures within one.
  usual: 30,
  most: 60,
  repeats: [13, 24],
  vetoPrior: 0.3,
  worthProbing: 0.15,
  urgent: 0.15, // A veto this likely is probed at once,
  named: 11, // until it has these log odds.
  easyProbe: 0.6,
  mostSlip: 0.35,
  clear: 0.9, // A question is easy if one answer is this likely.
  trusted: 4, // The log odds against a coin that the checks aim for.
  settled: 0.012,
};

function makePool(data) {
  const { model, measures } = data;
  const middle = (measures[0].z.length - 1) / 2;
  const rungOf = (profile, measure) => data.rungs[profile].charCodeAt(measure) - 65;
  const sparse = (values) => {
    const at = Int32Array.from(values.keys()).filter((term) => Math.abs(values[term]) > 1e-9);
    return { at, by: Float64Array.from(at, (term) => values[term]) };
  };
  const sums = model.sums.map(sparse);
  const terms = data.rungs.map((_, profile) => {
    const z = Float64Array.from(measures, (own, at) => own.z[rungOf(profile, at)] - own.z[middle]);
    return Float64Array.from([...sums.map((own) => along(z, own)), ...z, model.weakest[profile]]);
  });
  const contrast = (a, b) => sparse(terms[a].map((own, term) => own - terms[b][term]));
  const isSplit = (a, b) => data.groups.some(({ columns }) => {
    const moves = columns.map((at) => Math.sign(rungOf(a, at) - rungOf(b, at)));
    return moves.some(Boolean) && Math.abs(sum(moves)) <= columns.length / 2;
  });
  const question = ([a, b]) => ({ a, b, contrast: contrast(a, b), isSplit: isSplit(a, b) });
  const rules = data.rules.map((rule) => ({ ...rule, stops: new Set(rule.stops) }));
  const rulesOf = new Map(data.probes.map(([profile]) => [profile, [...rules.keys()].filter((at) => rules[at].stops.has(profile))]));
  return { ...data, rules, rulesOf, rungOf, middle, contrast, sides: terms.map(sparse), pairs: data.pairs.map(question), probes: data.probes.map(question) };
}

const firstState = (pool) => ({ belief: firstBelief(pool.model), odds: pool.rules.map(() => 0), trust: 0, asked: [] });
const chanceOfFirst = ({ noise, slip }, mean, doubt) => slip + (1 - 2 * slip) * below(mean / Math.sqrt(doubt + 2 * noise ** 2));

function vetoChances({ rules }, odds) {
  const priors = sum(rules.map(({ prior }) => prior));
  const weights = rules.map(({ prior }, at) => ((PLAN.vetoPrior * prior) / priors) * Math.exp(odds[at]));
  const total = sum(weights) + 1 - PLAN.vetoPrior;
  return weights.map((own) => own / total);
}
const stoppedChance = (pool, chances, profile) => sum((pool.rulesOf.get(profile) ?? []).map((rule) => chances[rule]));

// An answer that a veto may explain says less about the weights. `odds` are each veto's, and `trust` those against a coin.
function answered(pool, state, { a, b, sign }) {
  const [contrast, odds] = [pool.contrast(a, b), [...state.odds]];
  const first = chanceOfFirst(pool.model, along(state.belief.mean, contrast), doubtAlong(state.belief, contrast));
  const chance = sign > 0 ? first : sign < 0 ? 1 - first : 0.5;
  const suspect = [a, b].findIndex((profile) => pool.rulesOf.has(profile));
  const isPassed = suspect ? sign <= 0 : sign >= 0;
  const stopped = stoppedChance(pool, vetoChances(pool, odds), [a, b][suspect]);
  const foreseen = Math.min(Math.max(stopped * (isPassed ? 0.07 : 0.93) + (1 - stopped) * chance, 0.08), 0.92);
  for (const rule of pool.rulesOf.get([a, b][suspect]) ?? []) odds[rule] += Math.log((isPassed ? 0.07 : 0.93) / chance);
  const slip = Math.min(pool.model.slip + stoppedChance(pool, vetoChances(pool, odds), [a, b][suspect]), PLAN.mostSlip);
  return {
    belief: believing(pool.model, state.belief, { contrast, sign, slip }),
    odds,
    trust: state.trust + (sign ? Math.log(2 * foreseen) : 0),
    asked: [...state.asked, { a, b, sign, chance, isProbe: suspect >= 0 }],
  };
}

// For each question: the chance that its first profile wins, and the share of the scores' variance that it would settle.
function appraiser({ model, sides, rulesOf }, belief) {
  const scores = model.spread.map((axis) => sum(axis.map((own, term) => own * belief.mean[term])));
  const [size, axes] = [Math.hypot(...scores) || 1, model.spread.map((axis) => Float64Array.from(axis))];
  // Doubt about the scale of all scores changes no rank.
  const stretch = new Float64Array(belief.mean.length);
  axes.forEach((axis, at) => addTo(stretch, axis, scores[at] / size));
  const every = Int32Array.from(stretch.keys());
  let doubt = 0;
  const taught = axes.map((axis, at) => {
    addTo(axis, stretch, -scores[at] / size);
    const [moved, whole] = [axis.map((own, term) => own * belief.variances[term]), { at: every, by: axis }];
    for (const line of belief.known) addTo(moved, line, -along(line, whole));
    doubt += along(moved, whole);
    return moved;
  });
  const [lines, seen] = [[...belief.known, ...taught], []];
  const of = (profile) => (seen[profile] ??= lines.map((line) => along(line, sides[profile])));
  return ({ a, b, contrast }) => {
    // Many probes share a profile, which is then worked out once.
    const [first, second, squares] = rulesOf.has(a) ? [of(a), of(b), [0, 0]] : [null, null, [0, 0]];
    for (let at = 0; at < lines.length; at++) squares[+(at >= belief.known.length)] += (first ? first[at] - second[at] : along(lines[at], contrast)) ** 2;
    const [mean, own] = [along(belief.mean, contrast), priorVariance(belief, contrast) - squares[0]];
    const [chance, total] = [chanceOfFirst(model, mean, own), own + 2 * model.noise ** 2];
    return { a, b, chance, gain: (squares[1] * density(mean / Math.sqrt(total)) ** 2) / (total * chance * (1 - chance) * (size ** 2 + doubt)) };
  };
}

const entropy = (chance) => -chance * Math.log(chance) - (1 - chance) * Math.log(1 - chance);

function bestOf(questions, worthOf) {
  const worths = questions.map(worthOf);
  const worth = Math.max(...worths);
  return { ...(worth > -Infinity && questions[worths.indexOf(worth)]), worth };
}

// The probe that would tell most about a veto. A likely one is pressed until it could be named.
function bestProbe(pool, { odds }, probes) {
  const [chances, lead] = [vetoChances(pool, odds), Math.max(...odds)];
  const stops = new Map([...pool.rulesOf.keys()].map((profile) => [profile, stoppedChance(pool, chances, profile)]));
  const best = bestOf(probes, ({ a, chance }) => {
    const stopped = stops.get(a);
    const told = entropy(stopped * 0.07 + (1 - stopped) * chance) - stopped * entropy(0.07) - (1 - stopped) * entropy(chance);
    return lead > PLAN.named || chance < PLAN.easyProbe ? 0 : told + 0.3 * stopped ** 2 * chance ** 4;
  });
  return { ...best, isDue: best.worth > PLAN.worthProbing / Math.max(pool.groups.length, 4), isUrgent: stops.get(best.a) > PLAN.urgent };
}

const pairKey = ({ a, b }) => Math.min(a, b) * 2 ** 15 + Math.max(a, b);

// The one that is expected to win is A as often as B, so a habit of one side shows.
function nextQuestion(pool, state) {
  const [count, appraise] = [state.asked.length, appraiser(pool, state.belief)];
  const times = new Map();
  for (const own of state.asked) times.set(pairKey(own), 1 + (times.get(pairKey(own)) ?? 0));
  const open = (questions) => questions.filter((own) => !times.has(pairKey(own))).map(appraise);
  const isEarly = count < Math.min(PLAN.whole, 2 * (pool.groups.length - 1));
  const [pairs, probe] = [open(pool.pairs.filter(({ isSplit }) => !(isEarly && isSplit))), bestProbe(pool, state, open(pool.probes))];
  const [trade, clear] = [bestOf(pairs, ({ gain }) => gain), bestOf(pairs, ({ gain, chance }) => (Math.max(chance, 1 - chance) > PLAN.clear ? gain : -Infinity))];
  const earlier = bestOf(state.asked.slice(0, -5).filter((own) => times.get(pairKey(own)) === 1 && own.sign && !own.isProbe), (own) => own.sign * (appraise({ ...own, contrast: pool.contrast(own.a, own.b) }).chance - 0.5));
  const isSettled = 10 * trade.worth < PLAN.settled;
  const isCheck = count >= PLAN.first && (count % PLAN.every === PLAN.first % PLAN.every || (count >= PLAN.usual && count % 2));
  const isDoubted = state.trust < PLAN.trusted && clear.worth > -Infinity;
  const isEnough = count >= PLAN.most || (count >= PLAN.usual && isSettled && !probe.isDue && !isDoubted);
  if (PLAN.repeats.includes(count % PLAN.usual) && earlier.worth > -Infinity) return { a: earlier.b, b: earlier.a, isEnough, isSettled };
  const isProbed = probe.isDue && (isCheck || probe.isUrgent || (isSettled && count >= PLAN.usual));
  // An easy question adds about a half to the trust, and there must be time for enough of them.
  const isLate = state.trust + 0.4 * (PLAN.usual - count) < PLAN.trusted;
  const { a, b, chance } = isProbed ? probe : isDoubted && (isCheck || isLate) ? clear : trade;
  if (a === undefined) return { isEnough: true };
  const isSwapped = chance > 0.5 === ((count * 0.381966) % 1 < 0.5);
  return { a: isSwapped ? b : a, b: isSwapped ? a : b, isEnough, isSettled };
}

// Each group's share of the score's rise when every measure improves alike.
function groupWeights({ model, measures }, { mean }) {
  const [rises, offset] = [new Map(), model.sums.length];
  measures.forEach(({ group }, at) => {
    const weight = mean[offset + at] + sum(model.sums.map((own, term) => own[at] * mean[term]));
    rises.set(group, (rises.get(group) ?? 0) + Math.abs(weight));
  });
  const total = sum([...rises.values()]);
  return [...rises].map(([group, rise]) => [group, rise / total]).sort((one, other) => other[1] - one[1]);
}
