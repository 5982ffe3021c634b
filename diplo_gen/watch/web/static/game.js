import { drawLines } from "./charts.js";
import { bar, byId, html, load, note, percent, powerName, showProblem, table } from "./page.js";
import { hideWhy, showWhy } from "./why.js";

const MILLISECONDS_A_PHASE = 900;
const game = JSON.parse(document.querySelector("main").dataset.game);
const names = game.phases.map((phase) => phase.name);
let current = 0;
let drawn = null;
let isDrawing = false;
let playing = null;
let chosen = null; // the order whose options are shown

const boardUrl = (phase) => `board.svg?${new URLSearchParams({ id: game.id, phase })}`;

// A phase goes by its name, or by its number if the game has that name twice.
const anchorOf = (n) => `#${encodeURIComponent(names.indexOf(names[n]) === n ? names[n] : n)}`;

// One request at a time, so that dragging the slider skips what it passes.
async function showBoard() {
  if (isDrawing) return;
  isDrawing = true;
  try {
    while (drawn !== current) {
      const wanted = current;
      const text = await (await load(boardUrl(wanted))).text();
      const picture = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
      byId("board").replaceChildren(picture);
      drawn = wanted;
    }
    showProblem("");
  } catch (error) {
    showProblem(`The board is of another phase. This one did not load: ${error.message}`);
  }
  isDrawing = false;
}

function highlight(text) {
  for (const mark of byId("board").querySelectorAll(".order")) {
    mark.classList.toggle("faint", text !== null && mark.dataset.order !== text);
  }
}

const rows = new Map(); // of the current phase, by order

function choose(order) {
  rows.get(chosen)?.classList.remove("chosen");
  chosen = order;
  highlight(order?.text ?? null);
  if (!order) return hideWhy();
  showWhy(game.id, current, order, () => choose(null));
  rows.get(order).classList.add("chosen");
  rows.get(order).scrollIntoView({ block: "nearest" });
}

function chooseOnBoard(event) {
  const mark = event.target.closest(".unit, .order")?.dataset ?? {};
  const isMeant = ({ text, power }) =>
    text === mark.order || (power === mark.power && text.startsWith(`${mark.unit} `));
  if (drawn === current) choose(game.phases[current].orders.find(isMeant) ?? null);
}

function showTargets() {
  const figure = (value) => (value == null ? "–" : String(+value.toFixed(3)));
  const { rewards, returns } = game.phases[current];
  const headings = ["", ...game.powers.map((power) => `>${powerName(power).textContent}`)];
  const cells = [["Reward", ...rewards.map(figure)], ["Return", ...returns.map(figure)]];
  byId("targets").replaceChildren(table(headings, cells));
}

function orderRow(order) {
  const labels = html("small", {}, order.labels.join(", "));
  const button = html("button", { title: "Show its options" }, `${order.text} `, labels);
  const row = html("li", { class: order.outcome }, button);
  row.onclick = () => choose(order === chosen ? null : order);
  rows.set(order, row);
  if (order.probability != null) {
    row.append(bar(order.probability, percent(order.probability), order.power));
  }
  row.onpointerenter = () => highlight(order.text);
  row.onpointerleave = () => highlight(chosen?.text ?? null);
  return row;
}

function showOrders() {
  const phase = game.phases[current];
  rows.clear();
  const sections = game.powers.flatMap((power, slot) => {
    const orders = phase.orders.filter((order) => order.power === power);
    if (!orders.length) return [];
    const version = power in phase.versions ? ` v${phase.versions[power]}` : "";
    const value = phase.values[slot] == null ? "" : `value ${+phase.values[slot].toFixed(2)}`;
    const player = game.players[power] ?? "";
    // A path would fill the line. The seat's settings stay.
    const kind = player.replace(/^(model|search):\/.*?(\([^()/]*\))?(@[\d~]+)?$/s, "$1$2");
    const heading = html(
      "h3",
      {},
      powerName(power),
      html("span", { class: "quiet name", title: player }, kind + version),
      html("span", { class: "quiet key" }, value),
    );
    return [html("section", {}, heading, html("ul", {}, ...orders.map(orderRow)))];
  });
  const nothing = current === names.length - 1 ? "The final position." : "No orders were given.";
  byId("orders").replaceChildren(...(sections.length ? sections : [note(nothing)]));
}

function showCharts() {
  for (const figure of ["centers", "values"]) {
    const lines = game.powers.map((power, slot) => ({
      name: powerName(power).textContent,
      kind: power,
      values: game.phases.map((phase) => phase[figure][slot]),
    }));
    if (lines.some((line) => line.values.some((value) => value != null))) {
      const options = { xText: (n) => names[n], marked: current, onPick: goTo };
      drawLines(byId(figure), [...names.keys()], lines, options);
    } else {
      byId(figure).replaceChildren(note("This game records none."));
    }
  }
}

function goTo(wanted) {
  current = Math.max(0, Math.min(names.length - 1, wanted));
  byId("slider").value = current;
  byId("link").textContent = names[current];
  byId("link").href = anchorOf(current);
  byId("picture").href = boardUrl(current);
  choose(null);
  showBoard();
  showTargets();
  showOrders();
  showCharts();
  history.replaceState(null, "", anchorOf(current));
}

function followAddress() {
  const named = names.findIndex((_, n) => anchorOf(n) === location.hash.toUpperCase());
  goTo(named >= 0 ? named : parseInt(location.hash.slice(1)) || 0);
}

function togglePlay() {
  const step = () => (current < names.length - 1 ? goTo(current + 1) : togglePlay());
  clearInterval(playing);
  playing = playing ? null : setInterval(step, MILLISECONDS_A_PHASE);
  byId("play").textContent = playing ? "Stop" : "Play";
}

function springOf(direction) {
  const springs = [...names.keys()].filter((n) => /^S\d+M$/.test(names[n]));
  if (direction > 0) return springs.find((n) => n > current) ?? names.length;
  return springs.findLast((n) => n < current) ?? 0;
}

const KEYS = {
  ArrowLeft: () => goTo(current - 1),
  ArrowRight: () => goTo(current + 1),
  PageUp: () => goTo(springOf(-1)),
  PageDown: () => goTo(springOf(1)),
  Home: () => goTo(0),
  End: () => goTo(names.length),
  Escape: () => choose(null),
  " ": togglePlay,
};

addEventListener("keydown", (event) => {
  const isPress = event.key === " " && event.target.matches("button");
  if (!KEYS[event.key] || isPress || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
addEventListener("hashchange", followAddress);
addEventListener("resize", showCharts);
byId("slider").oninput = (event) => goTo(event.target.valueAsNumber);
byId("board").onclick = chooseOnBoard;
byId("back").onclick = KEYS.ArrowLeft;
byId("forward").onclick = KEYS.ArrowRight;
byId("play").onclick = togglePlay;
followAddress();
