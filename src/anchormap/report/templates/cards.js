// Keeps each rater's ratings in the browser, under the deck's own code, and saves them as the ratings file.
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll(".card")];
const rater = byId("rater");
const prefix = `anchormap/${byId("deck").dataset.code}/`;
const unkept = new Map();
const TYPING_TEN_MS = 700;

function read(key, storage = "localStorage") {
  try {
    return unkept.get(key) ?? window[storage].getItem(prefix + key);
  } catch {
    byId("unkept").hidden = false;
    return null;
  }
}

function write(key, value, storage = "localStorage") {
  try {
    window[storage].setItem(prefix + key, value);
  } catch {
    unkept.set(key, value);
    byId("unkept").hidden = false;
  }
}

const nameKey = (name) => (name ?? "").trim().replace(/\s+/g, " ").toLowerCase();
const typedName = () => rater.value.trim();
// Each card has an entry of its own, so that a second tab can't undo the first one's work.
const entry = (name, card) => `by/${nameKey(name)}/${card.dataset.card}`;
// The first release's page kept one set of ratings, and one name. They are read as that rater's, and never written.
const firstRelease = (name, card) => (nameKey(name) === nameKey(read("rater")) ? read(card.dataset.card) : null);
const keptHere = (name, card) => read(entry(name, card)) ?? firstRelease(name, card);
const ratingOf = (name, card) => keptHere(name, card) ?? "";
// When a rating was made or cleared. The analyst's command lets the later of two answers stand.
const timeOf = (name, card) => read(`at/${entry(name, card)}`) ?? "";

function keep(name, card, rating, time) {
  write(entry(name, card), rating);
  write(`at/${entry(name, card)}`, time);
}

const rated = (name) => cards.filter((card) => ratingOf(name, card)).length;
const ratedHere = (name) => cards.some((card) => keptHere(name, card));

// A message may cover a card's buttons on a phone, so it doesn't stay.
let silence;
function say(text, seconds = 3) {
  byId("said").textContent = text;
  clearTimeout(silence);
  if (text) silence = setTimeout(say, seconds * 1000, "");
}

const changes = new Map();
const changesOf = (name) => changes.get(nameKey(name)) ?? [];
let current = null;
let lastDigit = null;

// Whoever rates first and gives a name afterwards keeps their ratings. Unnamed ones that were here before this
// visit, or have been saved, may be someone else's.
let ownsUnnamed = rated("") === 0;
let previous = "";
const owner = () => (ownsUnnamed && rated("") && !ratedHere(typedName()) ? "" : typedName());

function show() {
  const name = owner();
  for (const card of cards) {
    const rating = ratingOf(name, card);
    for (const input of card.querySelectorAll("input")) input.checked = input.value === rating;
    card.querySelector(".earlier").textContent = rating && !card.querySelector("input:checked") ? `rated ${rating}` : "";
  }
  const canClaim = !ratedHere(name) && ratedHere(previous);
  const whose = (who) => (who ? `${who}'s ratings` : "The unnamed ratings");
  byId("progress").textContent = `${rated(name)} of ${cards.length} rated`;
  byId("undo").disabled = !changesOf(name).length;
  byId("claim").hidden = !canClaim;
  byId("whose").firstChild.textContent = canClaim
    ? `${whose(previous)} are kept apart.`
    : `${rated(name) ? `${whose(typedName())} are shown. Someone else? ` : ""}Type your own name under Rater.`;
}

function remember(name) {
  write("last", name);
  write("tab", name, "sessionStorage");
  if (ratedHere(name)) previous = name;
}

function handOver(from, to) {
  for (const card of cards.filter((each) => keptHere(from, each))) {
    keep(to, card, ratingOf(from, card), timeOf(from, card));
    if (!from) keep(from, card, "", "");
  }
  changes.set(nameKey(to), changesOf(from));
  changes.delete(nameKey(from));
}

function settleName() {
  if (owner() !== typedName()) handOver("", typedName());
  remember(typedName());
}

function setRating(card, rating, time = new Date().toISOString()) {
  keep(typedName(), card, rating, time);
  remember(typedName());
  show();
  say(`Card ${card.dataset.card} ${rating ? `is rated ${rating}` : "has no rating"}.`);
}

function rate(card, rating) {
  settleName();
  const name = typedName();
  changes.set(nameKey(name), [...changesOf(name), { card, before: ratingOf(name, card), time: timeOf(name, card) }]);
  current = card;
  lastDigit = null;
  setRating(card, rating);
}

function goTo(card) {
  current = card;
  scrollBy(0, card.getBoundingClientRect().top - document.querySelector(".toolbar").offsetHeight - 8);
  (card.querySelector("input:checked") ?? card.querySelector("input")).focus({ preventScroll: true });
}

const unratedAfter = (card) => cards.slice(cards.indexOf(card) + 1).find((each) => !ratingOf(owner(), each));

function nextUnrated() {
  const lastOld = document.querySelector(".card.new")?.previousElementSibling;
  const card = unratedAfter(current ?? lastOld) ?? unratedAfter(null);
  if (card) goTo(card);
  else say("Every card is rated. Save your ratings.");
}

function rateByDigit(card, event) {
  rate(card, event.key === "0" ? "10" : event.key);
  lastDigit = { card, key: event.key, at: event.timeStamp };
  const next = unratedAfter(card);
  if (next) goTo(next);
  else byId(unratedAfter(null) ? "next" : "save").focus({ preventScroll: true });
}

function undo() {
  settleName();
  const change = changesOf(typedName()).pop();
  if (!change) return;
  lastDigit = null;
  setRating(change.card, change.before, change.time);
  goTo(change.card);
}

// A line as `save` writes it, or as a spreadsheet saves it again: card, rating, and perhaps a name and a time.
const SAVED_LINE = /^([^,]+),([\d.]*)(?:,("(?:[^"]|"")*"|(?!\d{4}-)[^,]*))?(?:,(\d{4}-[\d:.TZ-]+)?)?$/;

// The page is the same for all and holds nobody's ratings, so a rater who changes browsers brings their own.
async function openSaved(file) {
  const lines = (await file.text()).split(/\r?\n/).map((line) => SAVED_LINE.exec(line));
  const own = lines.filter((line) => line && cards.includes(byId(line[1])) && (line[2] || line[4]));
  const names = new Set(own.map((line) => (line[3] ?? "").replace(/^"(.*)"$/, "$1").replaceAll('""', '"')));
  if (names.size !== 1) return say(`${file.name} is not one rater's file, as this page saves it for these cards.`, 30);
  rater.value = [...names][0].replace(/^'(?=[-+=@])/, "") || typedName();
  settleName();
  const name = typedName();
  for (const [, id, rating, , time = ""] of own) {
    const [card, here] = [byId(id), timeOf(name, byId(id))];
    if (time > here || !(here || ratingOf(name, card))) keep(name, card, rating, time);
  }
  remember(name);
  current = null;
  show();
  say(`${rated(name)} of ${cards.length} cards are rated.`);
}

function fileName(name) {
  const words = name.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const who = [...words.join("-")].slice(0, 40).join("");
  return `ratings-${who && `${who}-`}round-${byId("deck").dataset.round}.csv`;
}

function save() {
  settleName();
  const name = typedName();
  ownsUnnamed = rated("") === 0;
  const cell = name && `,"${name.replace(/^[-+=@]/, "'$&").replaceAll('"', '""')}"`;
  const line = (card) => `${card.dataset.card},${ratingOf(name, card)}${cell},${timeOf(name, card)}`;
  const lines = [`card,rating${name && ",rater"},answered`, ...cards.map(line)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
  link.download = fileName(name);
  link.click();
  show();
  say(`Saved to your downloads as ${link.download}, with ${rated(name)} of ${cards.length} cards rated. Hand back that file.`, 30);
}

// A browser gives Up, Down and Space to the radio button that was last clicked, but people press them to scroll.
function onKey(card, event) {
  if (!event.target.matches("input")) return;
  const step = { ArrowDown: 40, ArrowUp: -40, " ": (event.shiftKey ? -0.7 : 0.7) * innerHeight }[event.key];
  const { top, bottom } = card.getBoundingClientRect();
  const isInSight = bottom > byId("whose").getBoundingClientRect().bottom && top < innerHeight;
  if (step || (!isInSight && event.key.startsWith("Arrow"))) event.preventDefault();
  if (event.type !== "keydown") return;
  if (step) scrollBy(0, step);
  if (!isInSight || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter") rate(card, event.target.value);
  if (/^\d$/.test(event.key)) rateByDigit(card, event);
}

// People type 10 as 1 and 0. Nobody judges the next card that fast, so the 0 belongs to the card before.
function onPageKey(event) {
  if (event.target === rater || event.repeat || event.altKey) return;
  const isCommand = event.ctrlKey || event.metaKey;
  if (event.key === "Backspace" || (isCommand && event.key === "z")) undo();
  else if (!isCommand && event.key === "0" && lastDigit?.key === "1" && event.timeStamp - lastDigit.at < TYPING_TEN_MS) {
    setRating(lastDigit.card, "10");
    lastDigit = null;
  } else return;
  event.preventDefault();
  event.stopPropagation();
}

for (const card of cards) {
  card.addEventListener("change", (event) => rate(card, event.target.value));
  card.addEventListener("focusin", () => (current = card));
  card.querySelector(".clear").addEventListener("click", () => ratingOf(owner(), card) && rate(card, ""));
  for (const type of ["keydown", "keyup"]) card.addEventListener(type, (event) => onKey(card, event));
}
byId("open").addEventListener("change", async ({ target }) => {
  if (target.files.length) await openSaved(target.files[0]);
  target.value = "";
});
addEventListener("keydown", onPageKey, { capture: true });
rater.addEventListener("input", () => {
  current = null;
  say("");
  show();
});
rater.addEventListener("change", () => {
  settleName();
  show();
});
addEventListener("pagehide", () => nameKey(read("tab", "sessionStorage")) === nameKey(typedName()) || settleName());
byId("claim").addEventListener("click", () => {
  handOver(previous, typedName());
  remember(typedName());
  show();
});
byId("save").addEventListener("click", save);
byId("next").addEventListener("click", nextUnrated);
byId("undo").addEventListener("click", undo);
addEventListener("storage", show);
rater.value = read("tab", "sessionStorage") ?? read("last") ?? read("rater") ?? "";
write("tab", typedName(), "sessionStorage");
previous = ratedHere(typedName()) ? typedName() : "";
show();
