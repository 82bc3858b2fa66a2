// The formula, as tables/formula.csv has it. An empty field is a gap.
{
  const form = document.getElementById("calculator");
  const { pieces, hazards } = JSON.parse(document.getElementById("formula-data").textContent);
  const factorOf = ({ feature, level, low, high, base, fill }) => {
    const text = form.elements[`feature${feature}`].value;
    const value = text === "" ? null : Number(text);
    if (level !== null) return Number(level === (value ?? -1));
    return Math.min(Math.max(value ?? fill, low), high) - base;
  };
  const update = () => {
    const sum = pieces.reduce((total, [coefficient, factors]) => total + factors.reduce((product, factor) => product * factorOf(factor), coefficient), 0);
    const fields = [...form.querySelectorAll("input")];
    const isRead = !fields.some((field) => field.validity.badInput);
    form.elements.ratio.value = isRead ? Math.exp(sum).toFixed(2) : "–";
    hazards[form.elements.stratum?.value ?? 0]?.forEach((hazard, at) => {
      form.elements[`risk${at}`].value = isRead ? `${(100 * (1 - Math.exp(-hazard * Math.exp(sum)))).toFixed(1)}%` : "–";
    });
    const isOutside = fields.some(({ validity }) => validity.rangeOverflow || validity.rangeUnderflow);
    document.getElementById("outside").hidden = !isOutside;
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  // A browser may put the last values back after Back, with no input event.
  window.addEventListener("pageshow", update);
  form.hidden = false;
  update();
}
