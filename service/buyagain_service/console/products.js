// The products that are held back, and the buttons that change that.

import { call, path } from "./api.js";
import { useAnswer, useSettled, useShownValue } from "./hooks.js";
import { KeyForm } from "./key.js";
import { Choices, Note, Panel, ProductName, singleClick, Table, Tag } from "./parts.js";
import { html, useState } from "./vendor/htm-preact.js";
import { number } from "./words.js";

const PAGE_SIZE = 25;
const MAX_LIMIT = 100;

// By the API's `held_back`. `offer` holds the fields that put such a product on offer, and `undo` those that it had.
export const REASONS = new Map([
  ["silent", {
    title: "Stopped selling", tag: "stopped selling", offer: { available: true }, undo: { available: null },
    why: "These have not sold for far longer than usual, so they are taken to be out of stock. One sale brings a product back.",
  }],
  ["unavailable", {
    title: "Unavailable", tag: "unavailable", offer: { available: true }, undo: { available: false },
    why: "The shop or its catalogue says that these cannot be bought. Customers get a substitute where one fits.",
  }],
  ["not goods", {
    title: "Not goods", tag: "not goods", offer: { recommendable: true }, undo: { recommendable: null },
    why: "By their names, these are postage, fees, gift cards, fuel or the like.",
  }],
  ["not recommendable", {
    title: "Never to be offered", tag: "never offered", offer: { recommendable: true }, undo: { recommendable: false },
    why: "The shop has said that these must not be offered.",
  }],
]);

// Returns the first products that the query finds, and a function that asks for more. A false query finds nothing.
export function useProducts(query, pageSize, refresh) {
  const question = JSON.stringify(query);
  const [more, setMore] = useState({});
  const count = more.question === question ? more.count : pageSize;
  async function load() {
    const items = [];
    let offset = 0;
    while (offset !== null && items.length < count) {
      const page = await call("products", { ...query, offset, limit: Math.min(count - items.length, MAX_LIMIT) });
      items.push(...page.items);
      offset = page.next_offset;
    }
    return { items, hasMore: offset !== null };
  }
  const answer = useAnswer(async () => query && load(), [query, count], { refresh });
  return [answer, () => setMore({ question, count: count + pageSize })];
}

function Row({ product, change }) {
  const reason = REASONS.get(product.held_back);
  const button = (label, fields, undo) => html`
    <button type="button" onClick=${singleClick(() => change({ product, fields, undo }))}>${label}</button>`;
  const buttons = reason
    ? button("Offer it", reason.offer, reason.undo)
    : [button("Mark unavailable", { available: false }), button("Never offer", { recommendable: false })];
  return html`
    <tr>
      <th scope="row"><${ProductName} item=${product} /><span class="reason">${product.category}</span></th>
      <td><${Tag} kind=${reason ? "warm" : "good"}>${reason?.tag ?? "on offer"}<//></td>
      <td><div class="row">${buttons}</div></td>
    </tr>`;
}

// Says how the last change ended. If it needs a write key, it asks for one and then makes the change.
function Outcome({ outcome: { request, stored, error }, change, enterKey }) {
  if (error?.status === 403 || error?.status === 401) {
    async function enter(key) {
      // A mistyped key must not take the place of the read key, which would lock the user out of the page.
      if (await change(request, key)) enterKey(key);
    }
    return html`
      <${KeyForm} title="Changing a product needs a write key" problem=${request.hadKey && "That is not a write key."} enter=${enter} />`;
  }
  if (error) return html`<p class="error" role="alert">${error.message} The product may not have been changed, so try again.</p>`;
  const state = stored.held_back ? `held back: ${REASONS.get(stored.held_back).tag}` : "on offer";
  const undo = () => change({ product: stored, fields: request.undo });
  return html`
    <p class="banner row spread" role="status">
      <span><${ProductName} item=${stored} /> is now ${state}.</span>
      ${request.undo && html`<button type="button" onClick=${singleClick(undo)}>Undo</button>`}
    </p>`;
}

export function Products({ place, go, shop, enterKey }) {
  const [outcome, setOutcome] = useState(null);
  const held = REASONS.has(place.held) ? place.held : null;
  const search = useSettled(place.search?.trim() ?? "");
  const [found, showMore] = useProducts({ search, held_back: held }, PAGE_SIZE, outcome);
  async function change(request, key) {
    try {
      const stored = await call(path("products", request.product.product_id), {}, request.fields, { method: "PUT", key });
      setOutcome({ request, stored });
      return true;
    } catch (error) {
      setOutcome({ request: { ...request, hadKey: Boolean(key) }, error });
      return false;
    }
  }
  const options = [...REASONS].map(([reason, { title }]) => [reason, `${title} · ${number(shop.held_back[reason])}`]);
  const draw = ({ items, hasMore }) => html`
    ${items.length === 0 && html`<${Note}>No product matches.<//>`}
    ${items.length > 0 && html`
      <${Table} label="Products" columns=${["Product", "State", "Change"]}>
        ${items.map((product) => html`<${Row} product=${product} change=${change} />`)}
      <//>`}
    ${hasMore && html`<button type="button" onClick=${showMore}>Show more</button>`}`;
  return html`
    <section class="card" aria-label="Products">
      <${Choices} label="Held back" options=${[[null, "All products"], ...options]} chosen=${held} choose=${(reason) => go({ held: reason })} />
      <div class="row" role="search">
        <input id="search" ref=${useShownValue(place.search ?? "")} type="search" placeholder="Find a product" aria-label="Product"
               maxlength="200" autocomplete="off" onInput=${({ target }) => go({ search: target.value }, { replace: true })} />
      </div>
      <${Note}>${REASONS.get(held)?.why} Best sellers come first. A change reaches every list and shelf within a second.<//>
      <${Panel} id="catalogue" answer=${found}>${draw}<//>
      <div id="outcome">${outcome && html`<${Outcome} ...${{ outcome, change, enterKey }} />`}</div>
    </section>`;
}
