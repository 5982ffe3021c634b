// The panel that says what else an order could have been.

import { bar, byId, html, load, note, percent, powerName, precise } from "./page.js";

const provinceOf = (text) => text.slice(2, 5);
let nbAsked = 0;

function row(words, entry, power) {
  const played = entry.is_chosen ? [html("small", {}, " chosen")] : [];
  const item = html("li", { class: entry.is_chosen ? "chosen" : "" }, html("span", {}, ...words, ...played));
  if (entry.probability != null) item.append(bar(entry.probability, percent(entry.probability), power));
  return item;
}

// The engine may have executed another order than the one chosen, so the province decides.
function optionsSection(order, { steps, basis }) {
  const isOfOrder = (option) => option.is_chosen && provinceOf(option.text) === provinceOf(order.text);
  const options = steps.find((step) => step.some(isOfOrder));
  const rows = (options ?? []).map((option) => row([option.text], option, order.power));
  const words = options || !steps.length ? basis : "The player gave no order for this unit.";
  return html("section", { id: "options" }, note(words), html("ul", {}, ...rows));
}

function searchSection(order, { candidates, search_value }) {
  const words = (texts) =>
    texts.flatMap((text, n) => [
      n ? ", " : "",
      html(provinceOf(text) === provinceOf(order.text) ? "b" : "span", { class: "whole" }, text),
    ]);
  const rows = candidates.map((entry) => row(words(entry.orders), entry, order.power));
  const basis = `The search's sets, before the temperature. Its value was ${precise(search_value)}.`;
  return html("section", { id: "candidates" }, note(basis), html("ul", {}, ...rows));
}

export function hideWhy() {
  nbAsked += 1;
  byId("why").hidden = true;
}

export async function showWhy(id, phase, order, onClose) {
  const asked = (nbAsked += 1);
  const close = html("button", { class: "key", "aria-label": "Close", title: "Close (Escape)" }, "×");
  close.onclick = onClose;
  const heading = html("h3", {}, powerName(order.power), order.text, close);
  byId("why").replaceChildren(heading, note("Loading…"));
  byId("why").hidden = false;
  let sections;
  try {
    const query = new URLSearchParams({ id, phase, power: order.power });
    const answer = await (await load(`options?${query}`)).json();
    sections = [optionsSection(order, answer)];
    if (answer.candidates.length) sections.push(searchSection(order, answer));
  } catch (error) {
    sections = [note(`The options did not load: ${error.message}`)];
  }
  // Another order may have been chosen meanwhile.
  if (asked === nbAsked) heading.nextSibling.replaceWith(html("div", {}, ...sections));
}
