// Builds elements and writes numbers. Text only ever enters a page as text, never as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (name, attributes = {}, ...children) =>
  fill(document.createElement(name), attributes, children);

export const svg = (name, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

export const note = (text) => html("p", { class: "quiet" }, text);

// A heading that starts with ">" is of a column of numbers.
export function table(headings, rows) {
  const kind = (column) => ({ class: headings[column].startsWith(">") ? "number" : "" });
  const head = headings.map((text, column) => html("th", kind(column), text.replace(">", "")));
  const row = (cells) => html("tr", {}, ...cells.map((cell, at) => html("td", kind(at), cell)));
  const body = html("tbody", {}, ...rows.map(row));
  return html("table", {}, html("thead", {}, html("tr", {}, ...head)), body);
}

export function bar(share, text, kind = "") {
  const filled = html("span");
  filled.style.width = `${100 * share}%`;
  return html("div", { class: `bar ${kind}` }, html("div", {}, filled), html("span", {}, text));
}

export const powerName = (power) =>
  html("span", { class: `power ${power}` }, html("i"), power[0] + power.slice(1).toLowerCase());

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const known = (format) => (value) => (value == null ? "–" : format(value));
export const short = known((value) => SHORT.format(value));
export const precise = known((value) =>
  value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e15)
    ? value.toExponential(1)
    : SHORT.format(value),
);
export const whole = known((value) => Math.round(value).toLocaleString("en"));
export const percent = known((value) => `${+(100 * value).toFixed(value < 0.1 ? 1 : 0)}%`);
export const millis = known((seconds) =>
  seconds < 1 ? `${+(1000 * seconds).toPrecision(3)} ms` : `${+seconds.toPrecision(3)} s`,
);

export function duration(seconds) {
  const two = (count) => String(Math.floor(count)).padStart(2, "0");
  const rest = `${two((seconds / 60) % 60)}:${two(seconds % 60)}`;
  return seconds < 3600 ? rest.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${rest}`;
}

export async function load(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  if (reply.status === 401) location.reload(); // The token has changed: ask for it.
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

export function showProblem(text) {
  byId("problem").hidden = !text;
  byId("problem").textContent = text;
}
