// The expected F1 of each size of basket.

import { element } from "./page.js";

const WIDTH = 440, HEIGHT = 150, LEFT = 38, RIGHT = 12, TOP = 22, BOTTOM = 32;

export function drawCurve(bySize, size) {
  const values = bySize.slice(0, Math.max(2 * size + 4, 12)), top = Math.ceil(Math.max(...values, 0.01) * 10) / 10;
  const x = (count) => LEFT + ((WIDTH - LEFT - RIGHT) * count) / values.length;
  const y = (f1) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - f1 / top);
  const text = (words, at, anchor, kind = false) => element("svg:text", { x: at[0], y: at[1], "text-anchor": anchor, class: kind }, words);
  const every = Math.ceil(values.length / 10), best = values[size - 1];
  const label = `Expected F1 by basket size. It is ${best.toFixed(2)} at ${size}.`;
  return element("svg:svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "curve", role: "img", "aria-label": label },
    [0, top / 2, top].map((f1) => [
      element("svg:line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(f1), y2: y(f1) }),
      text(f1.toFixed(2), [LEFT - 6, y(f1) + 4], "end"),
    ]),
    values.map((_, i) => (i + 1) % every === 0 && text(i + 1, [x(i + 1), HEIGHT - BOTTOM + 14], "middle")),
    text("products in the basket", [(WIDTH + LEFT) / 2, HEIGHT - 3], "middle"),
    element("svg:line", { x1: x(size), x2: x(size), y1: y(0), y2: y(best), class: "chosen" }),
    element("svg:polyline", { points: [0, ...values].map((f1, count) => `${x(count)},${y(f1)}`).join(" ") }),
    element("svg:circle", { cx: x(size), cy: y(best), r: 4.5 }),
    text(`${best.toFixed(2)} at ${size}`, [Math.min(x(size), WIDTH - 36), y(best) - 9], "middle", "chosen"));
}
