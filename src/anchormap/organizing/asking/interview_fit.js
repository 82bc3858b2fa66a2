// What the answers so far say of the weights: the fit of ratings/posterior.py, with the noise taken as known.
// It only chooses the questions. The scores come from the fit in Python.
const SWEEPS = 6;
const density = (z) => Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI);

// The normal's lower tail over its density, for z up to 0 (Abramowitz and Stegun 26.2.17, and 26.2.14 far out).
function tailRatio(z) {
  const t = 1 / (1 - 0.2316419 * z);
  if (z < -3) return 1 / (-z + 1 / (-z + 2 / (-z + 3 / (-z + 4 / (-z + 5 / -z)))));
  return t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
}
const below = (z) => (z > 0 ? 1 - below(-z) : density(z) * tailRatio(z));
const sum = (values) => values.reduce((total, value) => total + value, 0);

// A contrast lists the terms in which two profiles differ, as `at`, and how far, as `by`.
function along(vector, { at, by }) {
  let total = 0;
  for (let place = 0; place < at.length; place++) total += vector[at[place]] * by[place];
  return total;
}

function addTo(vector, other, times) {
  for (let term = 0; term < vector.length; term++) vector[term] += times * other[term];
}

// A term's normal site, given the likelihood that the rest leaves it; and the chance of each scale.
function priorSite({ scales }, precision, pull, shares, isSigned) {
  const parts = scales.map((scale, at) => {
    const spread = (precision + scale ** -2) ** -0.5;
    const z = pull * spread;
    const lift = !isSigned ? 0 : z < 0 ? 1 / tailRatio(z) : density(z) / below(z);
    const inside = isSigned && z < 0 ? Math.log(tailRatio(z) * density(0)) : (z * z) / 2 + (isSigned ? Math.log(below(z)) : 0);
    return { odds: Math.log((shares[at] * spread) / scale) + inside, mean: spread * (z + lift), variance: spread ** 2 * (1 - lift * (z + lift)) };
  });
  const best = Math.max(...parts.map(({ odds }) => odds));
  const odds = parts.map((part) => Math.exp(part.odds - best));
  const total = sum(odds);
  const chances = odds.map((each) => each / total);
  const mean = sum(parts.map((part, at) => chances[at] * part.mean));
  const variance = sum(parts.map((part, at) => chances[at] * (part.variance + (part.mean - mean) ** 2)));
  const own = Math.max(1 / Math.max(variance, 1e-10) - precision, scales.at(-1) ** -2);
  return { precision: own, pull: mean * (own + precision) - pull, chances };
}

// The normal observation that would move these moments as a choice does. A tie lies within `reach` of nothing.
function answerSite({ noise }, { sign, slip }, reach, mean, variance) {
  const total = variance + 2 * noise ** 2;
  const ends = sign > 0 ? [reach, Infinity] : sign < 0 ? [-Infinity, -reach] : [-reach, reach];
  const [low, high] = ends.map((end) => Math.min(Math.max((end - mean) / Math.sqrt(total), -30), 30));
  const kept = (1 - 2 * slip) / ((below(high) - below(low)) * (1 - 2 * slip) + slip);
  const slope = (kept * (density(low) - density(high))) / Math.sqrt(total);
  const bend = Math.min(Math.max(slope ** 2 + (kept * (high * density(high) - low * density(low))) / total, 0), 1 / total);
  const precision = bend / (1 - variance * bend);
  return { precision, pull: slope * (1 + variance * precision) + mean * precision };
}

// The covariance is the prior's `variances`, less the square of each line of `known`.
function moments(priors, answers) {
  const variances = Float64Array.from(priors, ({ precision }) => 1 / precision);
  const [mean, known] = [variances.map((own, term) => own * priors[term].pull), []];
  for (const { contrast, precision, pull } of answers) {
    const moved = new Float64Array(mean.length);
    contrast.at.forEach((term, place) => (moved[term] = variances[term] * contrast.by[place]));
    for (const line of known) addTo(moved, line, -along(line, contrast));
    const gain = 1 / (1 + precision * along(moved, contrast));
    addTo(mean, moved, gain * (pull - precision * along(mean, contrast)));
    known.push(moved.map((own) => own * Math.sqrt(precision * gain)));
  }
  return { priors, answers, mean, variances, known };
}

function priorVariance({ variances }, { at, by }) {
  let total = 0;
  for (let place = 0; place < at.length; place++) total += variances[at[place]] * by[place] ** 2;
  return total;
}
const doubtAlong = (belief, contrast) => priorVariance(belief, contrast) - sum(belief.known.map((line) => along(line, contrast) ** 2));
const halfway = (old, site) => ({ ...old, ...site, precision: (old.precision + site.precision) / 2, pull: (old.pull + site.pull) / 2 });

function sweep(model, belief) {
  const ties = belief.answers.filter(({ sign }) => !sign).length / (belief.answers.length + 2);
  // The quantile of the normal that leaves this share about its middle, by Pólya's approximation.
  const reach = model.tieReach * Math.sqrt((-Math.PI / 2) * Math.log(1 - ties ** 2));
  const answers = belief.answers.map((own) => {
    const doubt = doubtAlong(belief, own.contrast);
    const rest = Math.max(1 - doubt * own.precision, 1e-6);
    return halfway(own, answerSite(model, own, reach, (along(belief.mean, own.contrast) - doubt * own.pull) / rest, doubt / rest));
  });
  const [seen, left] = [model.prior.map((shares) => [...shares]), belief.variances.slice()];
  belief.priors.forEach(({ chances }, term) => addTo(seen[model.family[term]], chances, 1));
  for (const line of belief.known) for (let term = 0; term < left.length; term++) left[term] -= line[term] ** 2;
  const priors = belief.priors.map((own, term) => {
    const shares = seen[model.family[term]].map((share, at) => share - own.chances[at]);
    return halfway(own, priorSite(model, Math.max(1 / left[term] - own.precision, 0), belief.mean[term] / left[term] - own.pull, shares, model.isSigned[term]));
  });
  return moments(priors, answers);
}

const firstBelief = (model) => moments(model.family.map((family, term) => priorSite(model, 0, 0, model.prior[family], model.isSigned[term])), []);

function believing(model, before, answer) {
  let belief = { ...before, answers: [...before.answers, { ...answer, precision: 0, pull: 0 }] };
  for (let turn = 0; turn < SWEEPS; turn++) belief = sweep(model, belief);
  return belief;
}
