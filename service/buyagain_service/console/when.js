// The controls that choose which order is predicted: a future one at some time, or a past one to replay.

import { calendarDaysBetween, daysAfter, inWords, timeToPredict, wallTime } from "./clock.js";
import { TimeField } from "./parts.js";
import { html, useRef } from "./vendor/htm-preact.js";
import { counted } from "./words.js";

const MIN_SLIDER_DAYS = 45;

// Gives each of the orders, which are newest first, a `title` and a shorter `label`.
export function withTitles(orders, hasDates) {
  return orders.map((order, index) => {
    const name = `order ${orders.length - index}`;
    if (!hasDates) return { ...order, title: name, label: name };
    const label = inWords(order.placed_at, { day: "numeric", month: "short" });
    return { ...order, title: `${name}, of ${inWords(order.placed_at)}`, label };
  });
}

export function ReplayMenu({ orders, replayed, replay }) {
  return html`
    <div class="row">
      <label for="replay">Show</label>
      <select id="replay" value=${replayed?.order_id ?? ""} onChange=${({ target }) => replay(target.value)}>
        <option value="">their next order</option>
        ${orders.map((order) => html`<option value=${order.order_id}>a replay of ${order.title}</option>`)}
      </select>
      ${replayed && html`<button type="button" onClick=${() => replay(null)}>Leave replay</button>`}
    </div>`;
}

export function TimeControls({ orders, place, go, shop }) {
  const lastOrder = orders[0].placed_at;
  const time = wallTime(timeToPredict(place.at, shop) ?? shop.now);
  const days = calendarDaysBetween(lastOrder, time);
  // The slider grows to hold a later time, but never shrinks, or it would move under the finger.
  const sliderDays = useRef(MIN_SLIDER_DAYS);
  if (days > sliderDays.current) sliderDays.current = Math.ceil(1.5 * days);
  const words = days < 0 ? "before the last order" : `${counted(days, "day")} after the last order`;
  const change = (at) => go({ at }, { replace: true });
  return html`
    <fieldset id="when">
      <div class="row">
        <label for="at">If they order on</label>
        <${TimeField} id="at" type="datetime-local" value=${time} change=${change} />
        <button id="now" type="button" onClick=${() => change("now")}>Now</button>
      </div>
      <div class="row">
        <input id="days" type="range" min="0" max=${sliderDays.current} value=${Math.max(days, 0)}
               aria-label="Days after the last order" aria-valuetext=${words}
               onInput=${({ target }) => change(daysAfter(lastOrder, target.valueAsNumber))} />
        <output id="days-text" for="days" class="quiet">${words}</output>
      </div>
    </fieldset>`;
}
