// The table of all rows, a page at a time. The search box narrows it, with the closest matches first.
const PAGE_ROWS = 10;
const listing = { rows: [], page: 0, column: null, sign: 1 };
const collator = new Intl.Collator(undefined, { numeric: true });
const FILTERS = {
  all: () => true,
  top: (row) => columns.surely[row] > 0,
  bottom: (row) => columns.surely[row] < 0,
  unrated: (row) => columns.band[row] === null,
};
let haystacks, tableColumns;

const textsOf = (row) => [data.ids[row], data.names?.[row] ?? "", ...data.describing.map(([, cells]) => cells[row])];

// Lower is closer: the id as typed, the whole name or id, whole words that start the name, whole words, parts of words.
function remoteness(row, typed, words) {
  if (data.ids[row] === typed) return 0;
  const title = wordsOf(titleOf(row));
  if ([title.join(""), squash(data.ids[row])].includes(words.join(""))) return 1;
  if (words.every((word, at) => title[at] === word)) return 2;
  const own = wordsOf(textsOf(row).join(" "));
  return words.every((word) => own.includes(word)) ? 3 : 4;
}

// The matching rows, in tiers from the closest.
function matches(typed) {
  const words = wordsOf(typed);
  const isShown = FILTERS[byId("filter").value] ?? ((row) => columns.band[row] === Number(byId("filter").value));
  if (!typed) return [[...data.ids.keys()].filter(isShown)];
  haystacks ??= data.ids.map((_, row) => textsOf(row).map(squash).join(" "));
  const tiers = [[], [], [], [], []];
  haystacks.forEach((haystack, row) => {
    const isMatch = words.length ? words.every((word) => haystack.includes(word)) : data.ids[row] === typed;
    if (isMatch) tiers[remoteness(row, typed, words)].push(row);
  });
  return tiers.filter((tier) => tier.length);
}

// Rows without a value come last, whichever way the column is sorted.
function sorted(rows, key, sign) {
  return rows.sort((a, b) => {
    const [first, second] = [key(a), key(b)];
    if (first === null || second === null) return (first === null) - (second === null);
    return sign * (typeof first === "string" ? collator.compare(first, second) : first - second);
  });
}

function nameCell(row) {
  const others = [...(titleOf(row) === data.ids[row] ? [] : [data.ids[row]]), ...data.describing.map(([, cells]) => cells[row]), flagOf(row)];
  return [rowLink(row), " ", element("span", { className: "aside" }, ...dotted(others.filter(Boolean)))];
}

function showPage() {
  const first = listing.page * PAGE_ROWS;
  const shown = listing.rows.slice(first, first + PAGE_ROWS);
  const line = (row) => element("tr", {}, ...tableColumns.map(({ content }, at) => cell(content(row), at ? "number" : "")));
  byId("matches").replaceChildren(...shown.map(line));
  byId("found").textContent = shown.length ? `${whole(first + 1)} to ${whole(first + shown.length)} of ${whole(listing.rows.length)}` : `No ${data.noun} matches.`;
  byId("previous").disabled = !first;
  byId("next").disabled = first + PAGE_ROWS >= listing.rows.length;
  for (const column of tableColumns) column.head.setAttribute("aria-sort", column !== listing.column ? "none" : listing.sign > 0 ? "ascending" : "descending");
}

function list(column = null, sign = 1) {
  // Until a column is chosen, rows keep the table's own order: by rank, flagged ones would lead.
  const tiers = matches(byId("search").value.trim());
  const rows = column ? sorted(tiers.flat(), column.key, sign) : tiers.flat();
  Object.assign(listing, { rows, page: 0, column, sign });
  showPage();
  return tiers;
}

// The filter and the search box each clear the other, so that neither hides what the other finds.
function show(filter) {
  byId("search").value = "";
  byId("filter").value = filter;
  list(...({ top: [tableColumns[2], 1], bottom: [tableColumns[2], -1] }[filter] ?? []));
}

// Enter opens a row only if no other matches as closely.
function openClosest() {
  const [closest = []] = list();
  if (closest.length === 1) openRow(data.ids[closest[0]]);
  else if (closest.length) byId("found").prepend(`${whole(closest.length)} match equally well: choose one. `);
}

function startSearch() {
  const withNote = (text, note) => [`${text} `, ...(note ? [element("span", { className: "interval" }, `(${note})`)] : [])];
  const rank = (row) => [...withNote(whole(columns.rank[row]), rankInterval(row)), element("span", { className: "other" }, otherRanks(row))];
  const numeric = (label, values, sign, content, absent) => ({ label, sign, key: (row) => values[row], content: (row) => (values[row] === null ? absent : content(row)) });
  tableColumns = [
    { label: data.names ? "Name" : "Id", sign: 1, key: titleOf, content: nameCell },
    numeric("Score", columns.score, -1, (row) => points(columns.score[row]), "none"),
    numeric("Rank (90% interval)", columns.rank, 1, rank, "–"),
    numeric("Band (chance)", columns.band, -1, (row) => withNote(columns.band[row], chanceOf(row)), "not rated"),
    numeric("Measures", columns.observed, -1, (row) => whole(columns.observed[row]), "–"),
  ];
  for (const [at, column] of tableColumns.entries()) {
    const onclick = () => list(column, listing.column === column ? -listing.sign : column.sign);
    column.head = element("th", { className: at ? "number" : "" }, element("button", { type: "button", onclick }, column.label));
  }
  byId("rows").tHead.rows[0].append(...tableColumns.map(({ head }) => head));
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      listing.page += step;
      showPage();
    });
  }
  byId("filter").addEventListener("change", ({ target }) => show(target.value));
  byId("search").addEventListener("input", () => {
    byId("filter").value = "all";
    list();
  });
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && openClosest());
  list();
}
