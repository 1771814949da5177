// Percentiles over time, on a logarithmic scale.

import { h, svg } from "./dom.js";
import { count, millis, row } from "./widgets.js";

/** @typedef {import("./cluster.js").Percentiles & { time: number }} Point */

const SERIES = /** @type {const} */ (["p50", "p90", "p99"]);
const [WIDTH, HEIGHT] = [1140, 280];
const [LEFT, RIGHT, TOP, BOTTOM] = [72, WIDTH - 28, 16, HEIGHT - 32];
const MINUTE_MS = 60_000;

export const legend = () => row(...SERIES.map((name) => h("span", { class: `key ${name}` }, name)));

/** @param {{ from: number, to: number, step: number, points: Point[] }} delays */
export function plot({ from, to, step, points: all }) {
  const points = all.filter(({ time }) => time >= from);
  const latest = points.at(-1);
  if (!latest)
    return h("p", { class: "empty" }, "No change has been pushed in the last ten minutes.");

  /** @param {number} ms */
  const log = (ms) => Math.log10(Math.max(ms, 0.001));
  const low = Math.floor(Math.min(...points.map(({ p50 }) => log(p50))));
  const high = Math.max(low + 1, Math.ceil(Math.max(...points.map(({ p99 }) => log(p99)))));
  /** @param {number} time */
  const x = (time) => LEFT + ((RIGHT - LEFT) * (time - from)) / (to - from);
  /** @param {number} ms */
  const y = (ms) => BOTTOM - ((BOTTOM - TOP) * (log(ms) - low)) / (high - low);

  const parts = [];
  for (let power = low; power <= high; power++) {
    const at = y(10 ** power);
    parts.push(svg("line", { x1: LEFT, x2: RIGHT, y1: at, y2: at }));
    parts.push(svg("text", { x: LEFT - 10, y: at + 4, "text-anchor": "end" }, millis(10 ** power)));
  }
  for (let time = Math.ceil(from / MINUTE_MS) * MINUTE_MS; time <= to; time += MINUTE_MS) {
    const label = new Date(time).toTimeString().slice(0, 5);
    parts.push(svg("text", { x: x(time), y: HEIGHT - 10, "text-anchor": "middle" }, label));
  }
  for (const name of SERIES) {
    // The line breaks where nothing was pushed. A lone point is a line of no length.
    const steps = points.map((point, index) => {
      const isJoined = index > 0 && point.time - points[index - 1].time <= step;
      return `${isJoined ? "L" : "M"}${x(point.time)} ${y(point[name])}h0`;
    });
    parts.push(svg("path", { class: name, d: steps.join("") }));
  }
  for (const point of points) {
    const width = x(from + step) - LEFT;
    const area = { x: x(point.time) - width / 2, y: TOP, width, height: BOTTOM - TOP };
    parts.push(svg("rect", area, svg("title", {}, describe(point))));
  }
  const label = `Push latency. The latest: ${describe(latest)}`;
  return svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    ...parts,
  );
}

/** @param {Point} point */
function describe(point) {
  const values = SERIES.map((name) => `${name} ${millis(point[name])}`);
  return `${new Date(point.time).toTimeString().slice(0, 8)}, ${count(point.count)} pushes, ${values.join(", ")}`;
}
