// What the pages of organize share. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const whole = (number) => number.toLocaleString("en");
const amount = (number) => number.toLocaleString("en", Math.abs(number) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 }).replace("-", "−");
const inUnits = (number, [before, times, after]) => `${number < 0 ? "−" : ""}${before}${amount(Math.abs(number) * times)}${after}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
const isolated = (text) => element("bdi", {}, text);
const aside = (...content) => element("p", { className: "aside" }, ...content);
const cell = (content, className = "") => element("td", { className }, ...[content].flat());
const dotted = (texts) => texts.flatMap((text) => [" · ", isolated(text)]).slice(1);

const wordsOf = (text) => text.normalize("NFKD").replace(/[\p{M}'’‘`ʼ]/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
const squash = (text) => wordsOf(text).join("");

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}
