// Keeps the ratings in the browser, under the deck's own code, and saves them as the ratings file.
const cards = [...document.querySelectorAll(".card")];
const rater = document.getElementById("rater");
const key = (name) => `anchormap/${document.getElementById("deck").dataset.code}/${name}`;
const ratingOf = (card) => card.querySelector("input:checked")?.value ?? "";

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    document.getElementById("unkept").hidden = false;
  }
}

function showProgress() {
  document.getElementById("progress").textContent = `${cards.filter(ratingOf).length} of ${cards.length} rated`;
}

function restore() {
  withStorage((storage) => {
    rater.value = storage.getItem(key("rater")) ?? "";
    for (const input of document.querySelectorAll(".card input")) {
      input.checked = storage.getItem(key(input.name)) === input.value;
    }
  });
  showProgress();
}

// Each card has an entry of its own, so that a second tab can't undo the first one's work.
function keep(card) {
  withStorage((storage) => storage.setItem(key(card.dataset.card), ratingOf(card)));
  showProgress();
}

function save() {
  const name = rater.value.trim();
  const cell = name && `,"${name.replace(/^[-+=@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = [`card,rating${name && ",rater"}`, ...cards.map((card) => `${card.dataset.card},${ratingOf(card)}${cell}`)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
  link.download = "ratings.csv";
  link.click();
}

for (const card of cards) {
  card.addEventListener("change", () => keep(card));
  card.querySelector(".clear").addEventListener("click", () => {
    for (const input of card.querySelectorAll("input")) input.checked = false;
    keep(card);
  });
}
rater.addEventListener("input", () => withStorage((storage) => storage.setItem(key("rater"), rater.value)));
document.getElementById("save").addEventListener("click", save);
document.getElementById("next").addEventListener("click", () => {
  const card = cards.find((each) => !ratingOf(each));
  card?.scrollIntoView();
  card?.querySelector("input").focus({ preventScroll: true });
});
addEventListener("storage", restore);
restore();
