// The expected F1 of each size of basket.

import { html } from "./vendor/htm-preact.js";

const WIDTH = 440, HEIGHT = 150, LEFT = 38, RIGHT = 12, TOP = 22, BOTTOM = 32;

export function Curve({ bySize, size }) {
  const values = bySize.slice(0, Math.max(2 * size + 4, 12));
  const top = Math.ceil(Math.max(...values, 0.01) * 10) / 10;
  const best = values[size - 1];
  const x = (count) => LEFT + ((WIDTH - LEFT - RIGHT) * count) / values.length;
  const y = (f1) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - f1 / top);
  const step = Math.ceil(values.length / 10);
  const ticks = values.map((_, index) => index + 1).filter((count) => count % step === 0);
  const gridLine = (f1) => html`
    <line x1=${LEFT} x2=${WIDTH - RIGHT} y1=${y(f1)} y2=${y(f1)} />
    <text x=${LEFT - 6} y=${y(f1) + 4} text-anchor="end">${f1.toFixed(2)}</text>`;
  return html`
    <svg viewBox="0 0 ${WIDTH} ${HEIGHT}" class="curve" role="img" text-anchor="middle"
         aria-label="Expected F1 by basket size. It is ${best.toFixed(2)} at ${size}.">
      ${[0, top / 2, top].map(gridLine)}
      ${ticks.map((count) => html`<text x=${x(count)} y=${HEIGHT - BOTTOM + 14}>${count}</text>`)}
      <text x=${(WIDTH + LEFT) / 2} y=${HEIGHT - 3}>products in the basket</text>
      <line class="chosen" x1=${x(size)} x2=${x(size)} y1=${y(0)} y2=${y(best)} />
      <polyline points=${[0, ...values].map((f1, count) => `${x(count)},${y(f1)}`).join(" ")} />
      <circle cx=${x(size)} cy=${y(best)} r="4.5" />
      <text class="chosen" x=${Math.min(x(size), WIDTH - 36)} y=${y(best) - 9}>${best.toFixed(2)} at ${size}</text>
    </svg>`;
}
