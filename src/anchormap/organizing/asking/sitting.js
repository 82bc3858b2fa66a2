// What the interview and the cards share: who is there, what this browser keeps for them, and their saved file.
// Nothing is shown or stored before a name is given, and the name is asked each time the page opens.
const prefix = `anchormap/${byId("sitting").dataset.code}/`;
const unkept = new Map();
const nameKey = (name) => (name ?? "").normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
let rater = null;
let isUnsaved = false;

function read(key) {
  try {
    return unkept.get(key) ?? localStorage.getItem(prefix + key);
  } catch {
    return null;
  }
}

function write(key, value) {
  isUnsaved = true;
  try {
    localStorage.setItem(prefix + key, value);
  } catch {
    unkept.set(key, value);
    byId("unkept").hidden = false;
  }
}

// The analyst's command lets the later of two answers stand. What takes an answer back is timed just after it, and so
// leaves any later one that was given in another browser. A new answer follows the one it replaces, whatever the clock says.
const justAfter = (time) => new Date((Date.parse(time) || 0) + 1).toISOString();
const nowAfter = (time) => [new Date().toISOString(), justAfter(time)].sort()[1];
// A time that a spreadsheet has rewritten is of no use.
const timeIn = (line) => (/^\d{4}-\d\d-\d\dT/.test(line.answered) ? line.answered : "");

// A message may cover buttons on a phone, so it doesn't stay.
let silence;
function say(text, seconds = 3) {
  byId("said").textContent = text;
  clearTimeout(silence);
  if (text) silence = setTimeout(say, seconds * 1000, "");
}

function saveFile(stem, ending, lines, holding) {
  const quoted = (text) => (/^[\w:.-]*$/.test(text) && !text.startsWith("-") ? text : `"${text.replace(/^[-+=@]/, "'$&").replaceAll('"', '""')}"`);
  const who = [...(rater.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).join("-")].slice(0, 40).join("");
  const file = new Blob([`${lines.map((cells) => cells.map(quoted)).join("\n")}\n`], { type: "text/csv" });
  const link = element("a", { href: URL.createObjectURL(file), download: `${[stem, who, ending].filter(Boolean).join("-")}.csv` });
  link.click();
  isUnsaved = false;
  say(`Saved to your downloads as ${link.download}, with ${holding}. Hand back that file.`, 30);
}

// The lines of a file as `saveFile` writes it, or as a spreadsheet saves it again.
function savedLines(text) {
  const cells = new RegExp(`(?:^|SEP)(?:"((?:[^"]|"")*)"|([^SEP]*))`.replaceAll("SEP", /[,;\t]/.exec(text)?.[0] ?? ","), "g");
  const [names, ...lines] = text.trim().split(/[\r\n]+/).map((line) => [...line.matchAll(cells)].map(([, quoted, bare]) => (quoted?.replaceAll('""', '"') ?? bare).trim().replace(/^'(?=[-+=@])/, "")));
  return lines.map((own) => Object.fromEntries(names.map((name, at) => [name.toLowerCase(), own[at] ?? ""])));
}

// `page` can `show` the rater's answers, tell whether a saved line `isOwn`, and `take` such lines in.
function startSitting(page) {
  const sign = (name) => {
    rater = name?.trim().replace(/\s+/g, " ") || null;
    byId("name").value = "";
    byId("rater").textContent = rater;
    [byId("gate").hidden, byId("sitting").hidden] = [Boolean(rater), !rater];
    say("");
    scrollTo(0, 0);
    if (rater) page.show(true);
    else byId("name").focus({ preventScroll: true });
  };
  const open = async (file) => {
    const lines = savedLines(await file.text()).filter(page.isOwn);
    const [names, here] = [new Set(lines.map((line) => nameKey(line.rater))), rater ?? byId("name").value.trim()];
    if (!lines.length) return say(`${file.name} holds no answers to this page. It may be from another deck's.`, 30);
    if (lines[0].rater?.includes("\ufffd")) return say(`${file.name} was saved again in another encoding. Open the original, or save it as CSV UTF-8.`, 30);
    if (names.size !== 1) return say(`${file.name} is not one person's file, as this page saves it.`, 30);
    if (!lines[0].rater && !here) return say(`${file.name} names nobody. If it is yours, give your name first.`, 30);
    if (lines[0].rater && here && !names.has(nameKey(here))) return say(`${file.name} is ${lines[0].rater}'s, not ${here}'s, so it was not opened.`, 30);
    sign(lines[0].rater || here);
    page.take(lines);
    page.show(true);
    say(`Opened ${file.name}.`);
  };
  byId("gate").onsubmit = (event) => {
    event.preventDefault();
    sign(byId("name").value);
  };
  byId("other").onclick = () => sign(null);
  byId("open").onchange = async ({ target }) => {
    if (target.files.length) await open(target.files[0]);
    target.value = "";
  };
  addEventListener("storage", () => rater && page.show(false));
  addEventListener("pageshow", ({ persisted }) => persisted && sign(null));
  addEventListener("beforeunload", (event) => unkept.size && isUnsaved && event.preventDefault());
  byId("start").disabled = byId("open").disabled = false;
}
