// The cards' page. Each rating has an entry of its own in the browser, so that a second tab can't undo the first one's.
const cards = [...document.querySelectorAll(".card")];
let changes = [];
let current = null;
let lastOne = null;

const entry = (card) => `by/${nameKey(rater)}/${card.dataset.card}`;
const ratingOf = (card) => read(entry(card)) ?? "";
const timeOf = (card) => read(`at/${entry(card)}`) ?? "";
// The time of a blank: just after the last rating that was saved or opened here, and none if there was no such rating.
const blankTime = (card) => JSON.parse(read(`unsaved/${entry(card)}`) || "null") ?? (ratingOf(card) ? justAfter(timeOf(card)) : timeOf(card));
const progress = () => `${cards.filter(ratingOf).length} of ${cards.length}`;

function keep(card, rating, time, unsaved = "") {
  write(`unsaved/${entry(card)}`, unsaved);
  write(entry(card), rating);
  write(`at/${entry(card)}`, time);
}

function show(isFresh) {
  if (isFresh) [changes, current, lastOne] = [[], null, null];
  for (const card of cards) {
    const rating = ratingOf(card);
    for (const input of card.querySelectorAll("input")) input.checked = input.value === rating;
    card.querySelector(".earlier").textContent = rating && !card.querySelector("input:checked") ? `rated ${rating}` : "";
    card.classList.toggle("current", card === current);
  }
  byId("progress").textContent = `${progress()} rated`;
  byId("undo").disabled = !changes.length;
}

function setRating(card, rating) {
  const blank = blankTime(card);
  keep(card, rating, rating ? nowAfter(blank) : blank, JSON.stringify(blank));
  lastOne = null;
  show(false);
  say(`Card ${card.dataset.card} ${rating ? `is rated ${rating}` : "has no rating"}.`);
}

function rate(card, rating) {
  changes.push({ card, before: ratingOf(card) });
  current = card;
  setRating(card, rating);
}

const toolbarEnd = () => document.querySelector(".toolbar").offsetHeight;

function goTo(card) {
  current = card;
  scrollBy(0, card.getBoundingClientRect().top - toolbarEnd() - 8);
  (card.querySelector("input:checked") ?? card.querySelector("input")).focus({ preventScroll: true });
  show(false);
}

const unratedAfter = (card) => cards.slice(cards.indexOf(card) + 1).find((each) => !ratingOf(each));

function nextUnrated() {
  const card = unratedAfter(current ?? document.querySelector(".card.new")?.previousElementSibling) ?? unratedAfter(null);
  if (card) goTo(card);
  else say("Every card is rated. Save your ratings.");
}

// More of it shows than of any other card, or all of it does.
function isInView(card) {
  const seen = (each) => Math.min(each.getBoundingClientRect().bottom, innerHeight) - Math.max(each.getBoundingClientRect().top, toolbarEnd());
  return seen(card) > 0 && seen(card) >= Math.min(card.offsetHeight - 2, Math.max(...cards.map(seen)));
}

// People type 10 as 1 and 0, however slowly. So after a 1 the card stays, and the next digit says which was meant.
function onDigit(key) {
  if (!current || !isInView(current)) return say("Click a rating, or Next unrated, to choose the card that a digit rates.");
  const card = current;
  if (lastOne === card && key === "0") setRating(card, "10");
  else rate(card, key === "0" ? "10" : key);
  if (key === "1") {
    lastOne = card;
    return say(`Card ${card.dataset.card} is rated 1. Type 0 to make it 10, or Enter to go on.`, 30);
  }
  moveOn(card);
}

function moveOn(card) {
  lastOne = current = null;
  if (unratedAfter(card)) return goTo(unratedAfter(card));
  byId(unratedAfter(null) ? "next" : "save").focus({ preventScroll: true });
  show(false);
}

function undo() {
  if (!changes.length) return;
  const { card, before } = changes.pop();
  setRating(card, before);
  goTo(card);
}

// A browser gives the arrows and Space to the radio button that was last clicked, but people press them to scroll.
function onKey(event) {
  if (!rater || event.altKey) return;
  const [isRadio, isCommand] = [event.target.type === "radio", event.ctrlKey || event.metaKey];
  const step = isRadio && { ArrowDown: 40, ArrowUp: -40, " ": (event.shiftKey ? -0.7 : 0.7) * innerHeight }[event.key];
  if (step || (isRadio && event.key.startsWith("Arrow") && !isInView(event.target.closest(".card")))) event.preventDefault();
  if (event.type !== "keydown") return;
  if (step) scrollBy(0, step);
  if (event.repeat) return;
  if (event.key === "Backspace" || (isCommand && event.key === "z")) undo();
  else if (!isCommand && /^\d$/.test(event.key)) onDigit(event.key);
  else if (event.key === "Enter" && lastOne) moveOn(lastOne);
  else return;
  event.preventDefault();
}

function take(lines) {
  for (const line of lines) {
    const card = byId(line.card);
    if (timeIn(line) > timeOf(card) || !(timeOf(card) || ratingOf(card))) keep(card, line.rating, timeIn(line));
    // The rater has now seen this rating, so clearing the one that replaced it takes back both.
    else if (ratingOf(card) && justAfter(timeIn(line)) > blankTime(card)) keep(card, ratingOf(card), timeOf(card), JSON.stringify(justAfter(timeIn(line))));
  }
}

function save() {
  for (const card of cards) if (read(`unsaved/${entry(card)}`)) keep(card, ratingOf(card), timeOf(card));
  const lines = cards.map((card) => [card.dataset.card, ratingOf(card), rater, timeOf(card)]);
  saveFile("ratings", `round-${byId("sitting").dataset.round}`, [["card", "rating", "rater", "answered"], ...lines], `${progress()} cards rated`);
}

for (const card of cards) {
  card.onchange = ({ target }) => rate(card, target.value);
  card.addEventListener("focusin", () => {
    current = card;
    for (const each of cards) each.classList.toggle("current", each === card);
  });
  card.querySelector(".clear").onclick = () => ratingOf(card) && rate(card, "");
}
for (const type of ["keydown", "keyup"]) addEventListener(type, onKey);
byId("save").onclick = save;
byId("next").onclick = nextUnrated;
byId("undo").onclick = undo;
startSitting({ show, take, isOwn: ({ card, rating, answered }) => cards.includes(byId(card)) && (rating || answered) });
