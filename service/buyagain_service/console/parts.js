// The pieces that several views share. Every string becomes a text node, so a product's name is never markup.

import { useShownValue } from "./hooks.js";
import { html } from "./vendor/htm-preact.js";
import { nameOf, percent } from "./words.js";

export const Note = ({ children }) => html`<p class="quiet">${children}</p>`;
export const Tag = ({ kind = "", children }) => html`<span class="tag ${kind}">${children}</span>`;

// Many shops have several products of one name, so the id is always shown, unless the name has it already.
export function ProductName({ item }) {
  const name = nameOf(item);
  const hasId = name === item.product_id || name.endsWith(`(${item.product_id})`);
  return html`<span class="name">${name}</span>${!hasId && html` <span class="id">${item.product_id}</span>`}`;
}

export const Chance = ({ of }) => html`<meter value=${of} aria-hidden="true" /><span class="number">${percent(of)}</span>`;

export function Figures({ pairs }) {
  return html`<dl class="figures">${pairs.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;
}

// Shows an answer of `useAnswer`, which its child, a function, draws.
export function Panel({ id, answer: { data, error, loading }, waiting = "Loading…", children: draw }) {
  const problem = error && `${error.message}${error.isTransient ? " Trying again…" : ""}`;
  return html`
    <div id=${id} aria-busy=${String(loading)}>
      ${problem && html`<p class=${error.isTransient ? "quiet" : "error"} role="status">${problem}</p>`}
      ${data !== undefined ? draw(data) : !error && html`<${Note}>${waiting}<//>`}
    </div>`;
}

// For a button that changes the list it is in. The second half of a double click would land on another product.
export const singleClick = (action) => (event) => event.detail > 1 || action();

// A field for a date or a time, which reports only whole and valid values.
export function TimeField({ id, type, value, change }) {
  const [min, max] = type === "date" ? ["1900-01-01", "2199-12-31"] : ["1900-01-01T00:00", "2199-12-31T23:59"];
  const report = ({ target }) => target.value && target.checkValidity() && change(target.value);
  return html`<input id=${id} type=${type} min=${min} max=${max} ref=${useShownValue(value)} onInput=${report} />`;
}

export function Choices({ label, options, chosen, choose }) {
  const chip = ([value, text]) => html`
    <button type="button" class="chip" aria-pressed=${String(value === chosen)} onClick=${() => choose(value)}>${text}</button>`;
  return html`<div class="row" role="group" aria-label=${label}>${options.map(chip)}</div>`;
}

export function Table({ label, columns, children }) {
  return html`
    <table class="list" aria-label=${label}>
      <thead><tr>${columns.map((column) => html`<th scope="col">${column}</th>`)}</tr></thead>
      <tbody>${children}</tbody>
    </table>`;
}
