// The predicted basket with its reasons, and in a replay, how it compares with what was bought.

import { Curve } from "./curve.js";
import { ruleInWords } from "./model.js";
import { Chance, Figures, Note, ProductName, Tag } from "./parts.js";
import { html } from "./vendor/htm-preact.js";
import { counted, percent } from "./words.js";

const idsOf = (items) => new Set(items.map((item) => item.product_id));

// Puts each product of the replayed order in exactly one class.
function compare({ items, replayed }, orders) {
  const earlier = orders.filter((order) => Date.parse(order.placed_at) < Date.parse(replayed.placed_at));
  const known = idsOf(earlier.flatMap((order) => order.items));
  const predicted = idsOf(items);
  const classes = { found: [], missed: [], first: [], neverOffered: [] };
  for (const item of replayed.items) {
    if (predicted.has(item.product_id)) classes.found.push(item);
    else if (!item.recommendable) classes.neverOffered.push(item);
    else classes[known.has(item.product_id) ? "missed" : "first"].push(item);
  }
  return { ...classes, isFirstOrder: !earlier.length };
}

function whyEmpty(basket, replay) {
  if (replay?.isFirstOrder) return "This was their first order, so there was nothing to buy again.";
  if (!replay && basket.group === "control") return "The running experiment holds this customer back, so they are shown nothing.";
  return "They bought nothing before this time that can be offered again.";
}

function Item({ item, replay }) {
  const isBought = replay && idsOf(replay.found).has(item.product_id);
  return html`
    <li>
      <span>
        <${ProductName} item=${item} />
        ${item.quantity !== 1 && html`<${Tag}>× ${item.quantity}<//>`}
        ${item.substitute_for && html`<${Tag} kind="warm">substitute for ${item.substitute_for}<//>`}
        ${replay && html`<${Tag} kind=${isBought ? "good" : ""}>${isBought ? "✓ bought" : "not bought"}<//>`}
      </span>
      <${Chance} of=${item.probability} />
      <span class="reason">${item.explanation.text}</span>
    </li>`;
}

function Others({ id, title, items }) {
  if (!items.length) return null;
  return html`<h3>${title}</h3><ul id=${id} class="plain">${items.map((item) => html`<li><${ProductName} item=${item} /></li>`)}</ul>`;
}

function WhyThisSize({ basket, replay }) {
  if (basket.group === "control" && !replay) {
    return html`<${Note}>The running experiment holds this customer back, so they get their most bought products.<//>`;
  }
  if (basket.rule) {
    return html`<${Note}>Baskets hold ${ruleInWords(basket.rule)}, because the model does not beat that rule on this shop's orders.<//>`;
  }
  return html`
    <details>
      <summary>Why the basket ends at ${basket.items.length}</summary>
      <${Note}>
        Each further product finds more of the order, and is likelier to be wrong. F1 is a score from 0 to 1 that weighs
        ${" "}the two, and the basket ends where it is expected to be highest.
      <//>
      <${Curve} bySize=${basket.curve} size=${basket.items.length} />
      <${Figures} pairs=${[["Expected F1", basket.expected_f1.toFixed(2)], ["Chance of no reorder", percent(basket.none_probability)]]} />
    </details>`;
}

function summaryOf({ found, missed, isFirstOrder }) {
  const reorders = found.length + missed.length;
  if (isFirstOrder) return "";
  if (!reorders) return "They bought nothing that they had bought before.";
  return `From the orders before it, the basket found ${found.length} of the ${counted(reorders, "product")} that they bought again.`;
}

export function Basket({ basket, orders }) {
  const { items, replayed } = basket;
  const replay = replayed && compare(basket, orders);
  return html`
    ${replay && html`<p class="banner" role="status">Replay of ${replayed.title}. ${summaryOf(replay)}</p>`}
    ${basket.degraded && html`<p class="error">The database is down, so this history may be stale.</p>`}
    ${items.length === 0 && html`<${Note}>${whyEmpty(basket, replay)}<//>`}
    ${items.length > 0 && html`
      <h3>Predicted, with the chance of each</h3>
      <ol class="items" aria-label="Predicted products">${items.map((item) => html`<${Item} item=${item} replay=${replay} />`)}</ol>`}
    ${replay && html`
      <${Others} id="missed" title="Missed" items=${replay.missed} />
      <${Others} id="first-time" title="Bought for the first time" items=${replay.first} />
      <${Others} id="never-offered" title="Bought, but never offered" items=${replay.neverOffered} />`}
    ${items.length > 0 && html`<${WhyThisSize} basket=${basket} replay=${replay} />`}
    ${replay && items.length > 0 && html`<${Note}>The model may have learned from this order. The overview's figures are from orders that it had not seen.<//>`}`;
}
