// The interview's page. The browser's store is the only list of answers, so that two tabs can't undo each other's.
const SIGNS = { a: 1, b: -1, same: 0 };
const KEYS = { a: "a", ArrowLeft: "a", b: "b", ArrowRight: "b", s: "same" };
const { noun } = byId("sitting").dataset;
let pool, asking, states;

// An answer that is undone after a save stays as a line that takes it back. Of two lines on one question, the later stands.
const kept = () => JSON.parse(read(`choices/${nameKey(rater)}`) ?? "[]");
const answers = () => kept().filter(({ choice }) => choice !== "undone");
const keep = (lines) => write(`choices/${nameKey(rater)}`, JSON.stringify(lines.filter((own, at) => !lines.slice(at + 1).some(({ a, b }) => a === own.a && b === own.b))));
const profileName = (profile) => `${pool.code}-P${profile + 1}`;
const placeOf = (name) => Number(name.split("-P")[1]) - 1;

// `states` holds one for each answer, so only what changed is worked out again.
function stateAfter(lines) {
  lines.forEach((line, at) => {
    const key = `${line.a} ${line.b} ${line.choice}`;
    if (states[at + 1]?.key !== key) states.splice(at + 1, Infinity, { ...answered(pool, states[at], { a: placeOf(line.a), b: placeOf(line.b), sign: SIGNS[line.choice] }), key });
  });
  return states[lines.length];
}

function showEnd(state) {
  const earlier = (own, at) => state.asked.slice(0, at).findLast((each) => pairKey(each) === pairKey(own));
  const repeats = state.asked.map((own, at) => earlier(own, at) && own.sign * earlier(own, at).sign * (own.a === earlier(own, at).a ? 1 : -1)).filter((own) => own !== undefined);
  const weight = ([group, share]) => element("tr", {}, cell(isolated(group)), cell(element("meter", { value: share, ariaHidden: "true" })), cell(`${Math.round(100 * share)}%`, "number"));
  const [lead, isSound] = [state.odds.indexOf(Math.max(...state.odds)), state.trust > 2.5];
  const veto = state.odds[lead] > PLAN.named ? ` You also seem to rule out any ${noun} that is very bad in ${pool.groups[pool.rules[lead].group].label}.` : "";
  byId("verdict").textContent = !isSound ? "These answers follow no pattern, so they can't rank anything. If you were rushed, undo them and try again." : asking.isSettled ? "That is enough: ten more answers would hardly change the ranking. Save your answers, and hand back the file." : "That is enough for one sitting. Save your answers, and hand back the file.";
  const parts = [element("table", {}, element("caption", {}, "Your weights"), ...groupWeights(pool, state.belief).slice(0, 12).map(weight)), aside(`Of ${repeats.length} questions that came twice, you contradicted yourself on ${repeats.filter((own) => own < 0).length || "none"}.${veto} The final weights are fitted from your file, and may differ a little. You may go on below.`)];
  byId("weights").replaceChildren(...(isSound ? parts : []));
}

function show(isMoved) {
  const lines = answers();
  const state = stateAfter(lines);
  asking = state.next ??= nextQuestion(pool, state);
  const isEnough = states.slice(0, lines.length + 1).some((own) => own.next?.isEnough);
  const expected = Math.max(PLAN.usual, 5 * Math.ceil((lines.length + 3) / 5));
  byId("progress").textContent = `${lines.length} answered${isEnough ? "" : ` of about ${expected}`}`;
  byId("bar").value = isEnough ? 1 : lines.length / expected;
  byId("undo").disabled = byId("save").disabled = !lines.length;
  byId("save").className = isEnough ? "primary" : "";
  [byId("end").hidden, byId("question").hidden] = [!isEnough, asking.a === undefined];
  if (isEnough) showEnd(state);
  if (asking.a !== undefined) showProfiles(pool, [asking.a, asking.b], noun);
  if (!isMoved) return;
  if (!byId("sitting").contains(document.activeElement) || document.activeElement.disabled) byId("question").focus({ preventScroll: true });
  scrollTo(0, Math.min(scrollY, byId("sitting").offsetTop));
}

function choose(choice) {
  if (asking.a === undefined) return;
  const [a, b] = [asking.a, asking.b].map(profileName);
  const undone = kept().find((own) => own.a === a && own.b === b);
  keep([...kept(), { a, b, choice, answered: nowAfter(undone?.answered), undone }]);
  say("");
  show(true);
}

function undo() {
  const last = answers().at(-1);
  if (!last) return;
  const others = kept().filter(({ a, b }) => a !== last.a || b !== last.b);
  const undone = last.isSaved ? { a: last.a, b: last.b, choice: "undone", answered: justAfter(last.answered) } : last.undone;
  keep(undone ? [...others, undone] : others);
  say("");
  show(true);
}

function save() {
  keep(kept().map((own) => ({ ...own, isSaved: true })));
  saveFile("answers", "", [["rater", "a", "b", "choice", "answered"], ...kept().map((own) => [rater, own.a, own.b, own.choice, own.answered])], `${answers().length} answers`);
}

// Every answer of the file and of this browser stays.
function take(saved) {
  const lines = saved.map((own) => ({ a: own.a, b: own.b, choice: own.choice, answered: timeIn(own), isSaved: true }));
  keep([...kept(), ...lines].sort((one, other) => (one.answered > other.answered) - (one.answered < other.answered)));
}

function start(data) {
  pool = makePool(data);
  states = [firstState(pool)];
  const isKnown = (name = "") => name === profileName(placeOf(name)) && placeOf(name) in pool.rungs;
  // The second click of a double one would answer a question that nobody has read.
  for (const button of document.querySelectorAll(".choices button")) button.onclick = ({ detail }) => detail > 1 || choose(button.value);
  byId("undo").onclick = undo;
  byId("save").onclick = save;
  // A button that kept the focus would take Enter or Space for an answer to the next question. Only one reached by Tab keeps it.
  const leaveButton = () => byId("question").focus({ preventScroll: true });
  byId("sitting").addEventListener("click", ({ detail, target }) => detail && target.closest(".choices button, #undo") && leaveButton());
  addEventListener("keydown", (event) => {
    const choice = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
    if (rater && event.repeat && event.key === "Enter") event.preventDefault();
    if (!rater || event.repeat || event.ctrlKey || event.metaKey || event.altKey || !(choice || event.key === "Backspace")) return;
    event.preventDefault();
    if (choice) choose(choice);
    else undo();
    leaveButton();
  });
  startSitting({ show, take, isOwn: ({ a, b, choice }) => isKnown(a) && isKnown(b) && (Object.hasOwn(SIGNS, choice) || choice === "undone") });
}

if (byId("outdated").hidden) unpack(byId("data").textContent).then(start);
