import { drawHistogram, drawLines } from "./charts.js";
import {
  bar, byId, duration, html, load, millis, note, percent, powerName, precise, short,
  showProblem, table, whole,
} from "./page.js";

const MILLISECONDS_BETWEEN_LOADS = 2000;
const KINDS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh"];
const POWER = /^(austria|england|france|germany|italy|russia|turkey)$/i;

// A line that is named after a power has the colour that the power has everywhere else.
const kindOf = (name, place) => (POWER.test(name) ? name.toUpperCase() : KINDS[place]);

// A title, the figures by the names of their lines, and how to write them.
const CHARTS = [
  ["Games a second", { games: "games_per_second" }],
  ["Phases a second", { stored: "phases_per_second", model: "boards_per_second" }],
  ["Transitions a second", { transitions: "transitions_per_second" }],
  ["Throttle", { pending: "pending_transitions", quota: "quota" }],
  ["Time", { paused: "paused_share", "workers busy": "worker_busy_share" }, percent],
  ["Batch size", { boards: "mean_batch_size" }],
  ["Latency", { queue: "queue_seconds_per_batch", model: "model_seconds_per_batch" }, millis],
  ["Model version", { version: "version" }, whole],
  ["Lag, in versions", { stored: "policy_lag", read: "read_lag" }, whole],
  ["Workers", { ready: "workers", restarts: "worker_restarts" }, whole],
  ["Games in play", { games: "games_in_play" }, whole],
  ["Largest backlog", { transitions: "backlog" }],
];

function showVerdict(status) {
  byId("limit").textContent = status.is_running ? (status.limited_by ?? "starting") : "stopped";
  byId("limit").className = byId("limit").textContent;
  const stoppedWords = status.limited_by ? "When it last ran: " : "";
  const advice = status.is_running ? status.advice : stoppedWords + status.advice;
  const parts = advice.split("`").map((part, n) => (n % 2 ? html("code", {}, part) : part));
  byId("advice").replaceChildren(...parts);
  byId("waiting").textContent = status.waiting_for ? `Now: ${status.waiting_for}.` : "";
  const totals = ["games", "phases", "transitions"].map((name) =>
    html("div", {}, html("dd", {}, whole(status[name])), html("dt", {}, name)),
  );
  byId("totals").replaceChildren(...totals);
}

// These come first, and then whatever else the learner sends, by name.
const FIRST_CURVES = ["loss", "entropy", "evaluation_score"].map((name) => `learner/${name}`);

function showCurves(status, history) {
  const sent = Object.keys(history).filter((key) => key.startsWith("learner/"));
  const keys = new Set([...FIRST_CURVES.filter((key) => key in history), ...sent.sort()]);
  // Figures named TITLE/LINE share a chart, as many as there are colours.
  const charts = [];
  for (const key of keys) {
    const [, title, ...rest] = key.split("/");
    const line = rest.join("/");
    const fits = ([name, lines]) =>
      line && name === title && !("" in lines) && Object.keys(lines).length < KINDS.length;
    const chart = charts.find(fits) ?? charts[charts.push([title, Object.create(null), precise]) - 1];
    chart[1][line] = key;
  }
  byId("learning").hidden = !charts.length;
  showCharts("curves", charts, status, history);
}

function showCharts(id, charts, status, history) {
  const drawings = [];
  const cards = charts.flatMap(([title, figures, format = short]) => {
    const lines = Object.entries(figures)
      .map(([name, key], n) => ({ name, key, kind: kindOf(name, n), values: history[key] }))
      .filter(({ key }) => key !== "boards_per_second" || status.batches)
      .filter(({ values }) => values.some((value) => value != null));
    if (!lines.length) return [];
    const now = (line) => html("b", {}, format(status[line.key] ?? line.values.at(-1)));
    const key = (line) => html("span", { class: line.kind }, html("i"), `${line.name} `, now(line));
    const box = html("div", { class: "chart" });
    drawings.push(() => drawLines(box, history.seconds, lines, { xText: duration, format }));
    const latest = lines.length > 1 || (id === "curves" && lines[0].name) ? lines.map(key) : lines.map(now);
    const heading = html("h3", {}, title, html("span", { class: "key" }, ...latest));
    return [html("article", {}, heading, box)];
  });
  byId(id).replaceChildren(...cards);
  for (const draw of drawings) draw();
}

function showResults(health) {
  byId("health").hidden = !health.games;
  byId("basis").textContent = health.games
    ? `results of the latest ${whole(health.games)}; orders of ${health.sampled_games} sampled`
    : "none is complete yet";
  if (!health.games) return;
  const endings = Object.entries(health.endings).map(([name, count]) => [
    html("a", { href: `games?${new URLSearchParams({ ending: name })}` }, name),
    bar(count / health.games, percent(count / health.games)),
    whole(count),
  ]);
  byId("endings").replaceChildren(table(["", "", ">games"], endings.slice(0, 7)));
  byId("length").textContent = `mean ${short(health.mean_phases)}`;
  drawHistogram(byId("lengths"), health.lengths);
  const most = Math.max(1, ...Object.values(health.powers).map((own) => own.mean_centers));
  const powers = Object.entries(health.powers).map(([power, own]) => [
    powerName(power),
    bar(own.mean_centers / most, own.mean_centers.toFixed(1), power),
    percent(own.solo_share),
    percent(own.survival_share),
  ]);
  byId("powers").replaceChildren(table(["", "centres", ">solo", ">alive"], powers));
}

// `filter` is the name that the list of games has for these groups.
function showGroups(id, filter, groups = {}) {
  const rows = Object.entries(groups).map(([name, own]) => [
    html("a", { class: "name", href: `games?${new URLSearchParams({ [filter]: name })}` }, name),
    whole(own.games),
    short(own.mean_phases),
    bar(own.first_seat_score ?? 0, own.first_seat_score?.toFixed(3) ?? "–"),
  ]);
  byId(id).closest("article").hidden = !rows.length;
  byId(id).replaceChildren(table(["", ">games", ">phases", "the first seat's score"], rows));
}

function showOrders(health) {
  const shares = [
    ["Supports that work", health.support_success_share],
    ["Orders that support", health.support_share],
    ["Void orders", health.void_order_share],
    ["Variety of openings", health.opening_variety],
  ].map(([name, share]) => [name, bar(share ?? 0, percent(share))]);
  byId("orders").replaceChildren(table(["", ""], shares));
  const rows = Object.entries(health.openings).map(([power, own]) => [
    powerName(power),
    bar(own.variety, percent(own.variety), power),
    whole(own.distinct),
    own.commonest,
    percent(own.commonest_share),
  ]);
  const headings = ["", "variety", ">seen", "the commonest", ">share"];
  byId("openings").replaceChildren(
    rows.length ? table(headings, rows) : note("No two sampled games start in 1901."),
  );
}

function showConsumers(consumers) {
  byId("consumers").closest("article").hidden = !consumers;
  const rows = Object.entries(consumers ?? {}).map(([name, own]) => [
    html("span", { class: "name" }, name),
    own.connections ? "connected" : "away",
    whole(own.committed),
    whole(own.backlog),
  ]);
  const headings = ["name", "", ">committed offset", ">backlog, transitions"];
  byId("consumers").replaceChildren(rows.length ? table(headings, rows) : note("None has come."));
}

let nextLoad;

async function refresh() {
  try {
    if (document.hidden) return;
    const urls = ["status", `charts?span=${byId("span").value}`];
    const [status, history] = await Promise.all(urls.map(async (url) => (await load(url)).json()));
    showProblem("");
    showVerdict(status);
    byId("throughput").hidden = !history.seconds.length;
    showCurves(status, history);
    showCharts("charts", CHARTS, status, history);
    showConsumers(status.consumers);
    showResults(status.game_health);
    showGroups("starts", "start", status.game_health.starts);
    showGroups("players", "player", status.game_health.players);
    showOrders(status.game_health);
  } catch (error) {
    showProblem(`These figures are old. The server does not answer: ${error.message}`);
  } finally {
    clearTimeout(nextLoad);
    nextLoad = setTimeout(refresh, MILLISECONDS_BETWEEN_LOADS);
  }
}

byId("span").addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
