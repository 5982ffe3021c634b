// Line charts and histograms, drawn at the size of their box.

import { html, short, svg } from "./page.js";

const MARGIN = { left: 44, right: 8, top: 8, bottom: 18 };

function roundTicks(values) {
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  const unit = 10 ** Math.floor(Math.log10(span / 3));
  let step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= span / 3.5);
  if (values.every(Number.isInteger)) step = Math.max(1, step);
  const [first, last] = [Math.floor(low / step), Math.ceil((low + span) / step)];
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

// Empties the box, and draws the axes. Returns the picture, and where values go in it.
function frame(box, [first, last], values, xTexts, format) {
  const [width, height] = [box.clientWidth, box.clientHeight];
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const ticks = roundTicks(values);
  const x = (at) => MARGIN.left + ((right - MARGIN.left) * (at - first)) / (last - first || 1);
  const y = (at) => bottom - ((bottom - MARGIN.top) * (at - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const picture = svg("svg", { width, height });
  for (const tick of ticks) {
    picture.append(
      svg("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: MARGIN.left - 5, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
    );
  }
  picture.append(
    svg("text", { x: MARGIN.left, y: height - 3 }, xTexts[0]),
    svg("text", { x: right, y: height - 3, "text-anchor": "end" }, xTexts[1]),
  );
  box.replaceChildren(picture);
  return { picture, x, y, bottom };
}

// Each line has a name, a kind (its class) and one value for each of xs. Null leaves a gap.
export function drawLines(box, xs, lines, { xText, format = short, marked, onPick }) {
  const values = lines.flatMap((line) => line.values).filter((value) => value != null);
  const ends = [xs[0], xs.at(-1)];
  const { picture, x, y, bottom } = frame(box, ends, values, ends.map(xText), format);
  for (const line of lines) {
    const steps = line.values.map((value, n) => {
      if (value == null) return "";
      const point = `${x(xs[n]).toFixed(1)},${y(value).toFixed(1)}`;
      return line.values[n - 1] == null ? `M${point}h0` : `L${point}`;
    });
    picture.append(svg("path", { class: `line ${line.kind}`, d: steps.join("") }));
  }
  const rule = (at, kind) =>
    svg("line", { class: kind, x1: x(at), x2: x(at), y1: MARGIN.top, y2: bottom });
  if (marked != null) picture.append(rule(marked, "marked"));

  const nearest = (event) => {
    const pointer = event.clientX - picture.getBoundingClientRect().left;
    const distances = xs.map((at) => Math.abs(x(at) - pointer));
    return distances.indexOf(Math.min(...distances));
  };
  const clear = () => box.querySelectorAll(".tip, .pointed").forEach((node) => node.remove());
  picture.onpointerleave = clear;
  picture.onpointermove = (event) => {
    const n = nearest(event);
    const rows = lines.map(({ kind, name, values }) =>
      html("div", { class: kind }, html("i"), `${name} ${format(values[n])}`),
    );
    const side = x(xs[n]) > box.clientWidth / 2 ? "left" : "right";
    clear();
    picture.append(rule(xs[n], "pointed"));
    box.append(html("div", { class: `tip ${side}` }, html("b", {}, xText(xs[n])), ...rows));
  };
  if (onPick) picture.onclick = (event) => onPick(nearest(event));
}

export function drawHistogram(box, { first, step, counts }) {
  const texts = [first, first + step * counts.length - 1];
  const { picture, x, y } = frame(box, [0, counts.length], counts, texts, short);
  counts.forEach((count, n) => {
    const from = first + n * step;
    const title = svg("title", {}, `${count} ${count === 1 ? "game" : "games"} of ${from} to ${from + step - 1} phases`);
    const size = { width: x(1) - x(0) - 1, height: y(0) - y(count) };
    picture.append(svg("rect", { class: "column", x: x(n), y: y(count), ...size }, title));
  });
}
