// Any row's own line, by its name or id. The address keeps what was typed.
const SHOWN = 10;
if (byId("outdated").hidden) unpack(byId("data").textContent).then(start);

function start(data) {
  const haystacks = data.ids.map((id, row) => `${squash(id)} ${squash(data.names[row])}`);
  const fixed = (value, sign = "auto") => (value === null ? "–" : value.toLocaleString("en", { minimumFractionDigits: data.digits, maximumFractionDigits: data.digits, signDisplay: sign }).replace("-", "−"));
  const signed = (value) => fixed(value, "exceptZero");
  const ranged = (value, low, high) => cell([signed(value), low === high ? "" : element("span", { className: "interval" }, ` (${signed(low)} to ${signed(high)})`)], "number");
  const line = (row) => {
    const [before, now, change, low, high, ...beyond] = data.figures.map((values) => values[row]);
    const [bandBefore, band, verdict, side, flag] = data.words.map((values) => values[row]);
    const said = [verdict, side].filter((word) => word !== "unclear").join(", ") || "unclear";
    const name = element("th", { scope: "row" }, ...dotted([data.names[row], data.ids[row]].filter(Boolean)), element("span", { className: "aside" }, ` ${flag}`));
    return element("tr", {}, name, cell(`${fixed(before)} → ${fixed(now)}`, "number"), cell(`${bandBefore || "–"} → ${band || "–"}`, "number"), ranged(change, low, high), ranged(...beyond), cell(change === null ? "" : said));
  };
  const show = () => {
    const typed = byId("search").value.trim();
    const words = wordsOf(typed);
    const isExact = (row) => data.ids[row] === typed || squash(data.names[row]) === words.join("");
    const found = typed ? [...data.ids.keys()].filter((row) => (words.length ? words.every((word) => haystacks[row].includes(word)) : data.ids[row] === typed)) : [];
    byId("matches").replaceChildren(...[...found.filter(isExact), ...found.filter((row) => !isExact(row))].slice(0, SHOWN).map(line));
    byId("found").textContent = !typed ? "" : found.length > SHOWN ? `The first ${SHOWN} of ${whole(found.length)}.` : found.length ? "" : "Nothing matches.";
    byId("matches").closest(".scroll").hidden = !found.length;
    history.replaceState(null, "", `#${new URLSearchParams(typed ? { find: typed } : {})}`);
  };
  byId("search").value = new URLSearchParams(location.hash.slice(1)).get("find") ?? "";
  byId("search").oninput = show;
  byId("finder").hidden = false;
  show();
}
