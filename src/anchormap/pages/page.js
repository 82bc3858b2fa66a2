// Sections open when a link leads to them, and for printing. Without scripts they open by a click.
function openTarget(hash) {
  const target = hash && document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
document.addEventListener("click", (event) => openTarget(event.target.closest("a")?.hash));
openTarget(location.hash);

let closedBeforePrint = [];
addEventListener("beforeprint", () => {
  closedBeforePrint = [...document.querySelectorAll("details:not([open]):not(.screen-only)")];
  for (const section of closedBeforePrint) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of closedBeforePrint) section.open = false;
});

// A table that is too wide for a phone becomes a list, with each cell under its column's name.
function stack(box) {
  box.classList.remove("stacked");
  const heads = [...(box.querySelector("thead tr")?.cells ?? [])];
  if (box.scrollWidth <= box.clientWidth + 1 || !heads.length) return;
  for (const line of box.querySelectorAll("tbody tr")) {
    // A cell that spans lines is the first, so the others are counted from the end.
    [...line.cells].forEach((cell, at, cells) => {
      const place = heads.length - cells.length + at;
      if (place > 0 && cell.colSpan === 1 && cells[0].colSpan === 1) cell.dataset.label = heads[place].textContent;
    });
  }
  box.classList.add("stacked");
}
const stackAll = () => document.querySelectorAll(".scroll").forEach(stack);
addEventListener("resize", stackAll);
addEventListener("load", stackAll);
document.addEventListener("toggle", stackAll, true);
