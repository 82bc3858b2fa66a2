// Keeps each rater's ratings in the browser, under the deck's own code, and saves them as the ratings file.
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll(".card")];
const rater = byId("rater");
const prefix = `anchormap/${byId("deck").dataset.code}/`;
const unkept = new Map();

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
const ratingOf = (name, card) => read(entry(name, card)) ?? firstRelease(name, card) ?? "";
const rated = (name) => cards.filter((card) => ratingOf(name, card)).length;
const knownRaters = () => [...new Set([read("rater"), ...(read("raters") ?? "").split("\n")])].filter(Boolean);

// Whoever rates first and gives a name afterwards keeps their ratings. Unnamed ones that were here before this
// visit, or have been saved, may be someone else's.
let ownsUnnamed = rated("") === 0;
let previous = "";
const owner = () => (ownsUnnamed && rated("") && !rated(typedName()) ? "" : typedName());

function show() {
  const name = owner();
  for (const card of cards) {
    const rating = ratingOf(name, card);
    for (const input of card.querySelectorAll("input")) input.checked = input.value === rating;
  }
  const canClaim = !rated(name) && rated(previous) > 0;
  const whose = (who) => (who ? `${who}'s ratings` : "The unnamed ratings");
  byId("progress").textContent = `${rated(name)} of ${cards.length} rated`;
  byId("claim").hidden = !canClaim;
  byId("whose").firstChild.textContent = canClaim
    ? `${whose(previous)} are kept apart.`
    : `${rated(name) ? `${whose(typedName())} are shown. Someone else? ` : ""}Type your own name under Rater.`;
  byId("raters").replaceChildren(...knownRaters().filter(rated).map((known) => new Option(known)));
}

function remember(name) {
  write("last", name);
  write("tab", name, "sessionStorage");
  if (!rated(name)) return;
  previous = name;
  if (name) write("raters", [...knownRaters().filter((known) => nameKey(known) !== nameKey(name)), name].join("\n"));
}

function handOver(from, to) {
  for (const card of cards) {
    write(entry(to, card), ratingOf(from, card));
    if (!from) write(entry(from, card), "");
  }
}

function settleName() {
  if (owner() !== typedName()) handOver("", typedName());
  remember(typedName());
}

function rate(card, rating) {
  settleName();
  write(entry(typedName(), card), rating);
  remember(typedName());
  show();
}

function save() {
  settleName();
  const name = typedName();
  ownsUnnamed = rated("") === 0;
  const cell = name && `,"${name.replace(/^[-+=@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = [`card,rating${name && ",rater"}`, ...cards.map((card) => `${card.dataset.card},${ratingOf(name, card)}${cell}`)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
  link.download = "ratings.csv";
  link.click();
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
  if (!isInSight || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter") rate(card, event.target.value);
  if (/^\d$/.test(event.key)) {
    rate(card, event.key === "0" ? "10" : event.key);
    card.querySelector("input:checked").focus({ preventScroll: true });
  }
}

for (const card of cards) {
  card.addEventListener("change", (event) => rate(card, event.target.value));
  card.querySelector(".clear").addEventListener("click", () => rate(card, ""));
  for (const type of ["keydown", "keyup"]) card.addEventListener(type, (event) => onKey(card, event));
}
rater.addEventListener("input", show);
rater.addEventListener("change", settleName);
addEventListener("pagehide", () => nameKey(read("tab", "sessionStorage")) === nameKey(typedName()) || settleName());
byId("claim").addEventListener("click", () => {
  handOver(previous, typedName());
  remember(typedName());
  show();
});
byId("save").addEventListener("click", save);
byId("next").addEventListener("click", () => {
  const card = cards.find((each) => !ratingOf(owner(), each));
  card?.scrollIntoView();
  card?.querySelector("input").focus({ preventScroll: true });
});
addEventListener("storage", show);
rater.value = read("tab", "sessionStorage") ?? read("last") ?? read("rater") ?? "";
write("tab", typedName(), "sessionStorage");
previous = rated(typedName()) ? typedName() : "";
show();
