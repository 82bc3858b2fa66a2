// The calculator's form: what was typed, what the model used in its place, and the answer.
const form = document.getElementById("calculator");
const { inputs, models, recalibration } = JSON.parse(document.getElementById("calculator-data").textContent);
const short = (number) => String(Number(number.toPrecision(Math.max(3, Math.abs(number).toFixed(0).length))));

// A comma is a decimal mark, unless it can only part thousands. 1,250 could be either.
const numberIn = (typed) => {
  const text = typed.normalize("NFKC").replace("−", "-");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) return { fault: `Write ${text.replace(",", "")} or ${text.replace(",", ".")}.` };
  const plain = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text) ? text.replaceAll(",", "") : text.replace(",", ".");
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) && Number.isFinite(Number(plain));
  return isNumber ? { value: Number(plain) } : { fault: "This is not a number." };
};

const read = ({ levels, gaps, possible = [] }, at) => {
  const text = form.elements[`feature${at}`].value.trim();
  if (text === "") return { value: null, gap: "Missing" };
  if (levels) return { value: levels[text] };
  const { value = null, fault } = numberIn(text);
  if (fault) return { value, fault };
  if (value < (possible[0] ?? -Infinity) || value > (possible[1] ?? Infinity)) return { value: null, gap: "Outside its declared range" };
  return gaps.some(([low, high]) => low <= value && value <= high) ? { value: null, gap: "A code for missing" } : { value };
};

// What a gap was filled with, as the mean over the models.
const fillWords = ({ column, levels, start, is_yes_or_no }, answers) => {
  const isOwn = (each) => each.column === column;
  const fills = answers.flatMap((causes) => causes.find((cause) => cause.fills.some(isOwn))?.fills.filter(isOwn) ?? []);
  const percent = (chance) => `${Math.round(100 * held(chance, 0, 1))}%`;
  if (!fills.length) return levels ? "none of its levels" : start;
  const filled = mean(fills.map(({ value }) => value));
  if (!levels) return is_yes_or_no ? `a chance of ${percent(filled)} of yes` : short(filled);
  const chances = levels.map((level) => sum(fills.filter((each) => each.level === level).map(({ value }) => value)) / answers.length);
  const best = Math.max(...chances);
  return `most likely \u2068${levels[chances.indexOf(best)]}\u2069 (${percent(best)})`;
};

const noteOn = (input, { value, fault, gap }, answers) => {
  if (fault) return fault;
  if (gap) return `${gap}: used ${fillWords(input, answers)}.`;
  if (!(value < Number(input.low) || value > Number(input.high))) return "";
  const used = counted(models.flatMap(({ causes }) => causes.flatMap(factorsOf)), input.column, value);
  return `Outside its range: used ${used === value ? "as typed" : short(used)}.`;
};

const answersOf = (row) => models.map(({ causes }) => causes.map((cause) => answerOf(cause, row)));
const logRiskOf = (answers) => (recalibration?.causes[0].slope ?? 1) * mean(answers.map(([own]) => own.logRisk));
const typical = logRiskOf(answersOf(new Map(inputs.map((input) => [input.column, input.typical]))));

const update = () => {
  const readings = inputs.map(read);
  const answers = answersOf(new Map(inputs.map(({ column }, at) => [column, readings[at].value])));
  const isRead = !readings.some(({ fault }) => fault);
  form.elements.ratio.value = isRead ? Math.exp(logRiskOf(answers) - typical).toFixed(2) : "–";
  const risksBy = ({ strata }, own) => (strata.length ? risksOf(own, strata[form.elements.stratum?.value ?? 0]) : []);
  const risks = recalibration ? [risksBy(recalibration, recalibrated(answers, recalibration))] : models.map((model, at) => risksBy(model, answers[at]));
  risks[0].forEach((_, at) => {
    form.elements[`risk${at}`].value = isRead ? `${(100 * mean(risks.map((each) => each[at]))).toFixed(1)}%` : "–";
  });
  const marked = inputs.filter((input, at) => {
    const note = (document.getElementById(`used${at}`).textContent = noteOn(input, readings[at], answers));
    form.elements[`feature${at}`].classList.toggle("marked", note !== "");
    form.elements[`feature${at}`].ariaInvalid = String(note !== "" && !readings[at].gap);
    return isRead ? note : readings[at].fault;
  });
  const names = marked.slice(0, 5).map(({ name }) => `\u2068${name}\u2069`).join(", ") + (marked.length > 5 ? ` and ${marked.length - 5} more` : "");
  const start = isRead ? "This rests on values that are missing or out of range" : "There is no answer until you correct";
  document.getElementById("doubt").textContent = marked.length ? `${start}: ${names}.` : "";
};
// The answer sticks to the foot of the screen, and grows with its warning. It must not cover the field in use.
const reveal = ({ target }) => {
  const field = target.closest(".fields > div");
  if (!field) return;
  field.style.scrollMarginBottom = `calc(${form.querySelector(".answer").offsetHeight}px + .5rem)`;
  field.scrollIntoView({ block: "nearest" });
};
form.addEventListener("input", update);
form.addEventListener("input", reveal);
form.addEventListener("focusin", reveal);
form.addEventListener("reset", () => setTimeout(update));
form.addEventListener("submit", (event) => event.preventDefault());
// A browser may put the last values back after Back, with no input event.
window.addEventListener("pageshow", update);
form.hidden = false;
update();
