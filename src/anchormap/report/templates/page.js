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
