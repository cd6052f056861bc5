// A cart to fill, with what comes next, what is new to try and what substitutes.

import { call, path } from "./api.js";
import { useAnswer, useSettled } from "./hooks.js";
import { Note, Panel, ProductName, singleClick, Tag } from "./parts.js";
import { REASONS, useProducts } from "./products.js";
import { html, useRef, useState } from "./vendor/htm-preact.js";
import { nameOf, percent } from "./words.js";

const SUGGESTIONS = 8;
const SEARCH_RESULTS = 6;
const MAX_LIMIT = 100;

// The buttons have no keys, so the keyboard keeps its place when a list changes.
function Offers({ items, verb = "Add", act, detail = () => "", marksNew, empty }) {
  if (!items.length) return html`<${Note}>${empty}<//>`;
  const line = (item) => html`
    <li>
      <button type="button" aria-label="${verb} ${nameOf(item)}, ${item.product_id}" onClick=${singleClick(() => act(item))}>
        <span><${ProductName} item=${item} />${marksNew && item.new && html`<${Tag} kind="warm">new<//>`}</span>
        <span class="number">${detail(item)}</span>
        <span class="sign">${verb === "Add" ? "+" : "×"}</span>
      </button>
    </li>`;
  return html`<ul class="offers">${items.map(line)}</ul>`;
}

function ProductSearch({ add }) {
  const input = useRef();
  const [text, setText] = useState("");
  const search = useSettled(text.trim());
  const [found, showMore] = useProducts(search && { search }, SEARCH_RESULTS);
  function write(value) {
    input.current.value = value;
    setText(value);
  }
  function choose(item) {
    write("");
    add(item);
  }
  // The field is cleared before the answer comes, so that the next search can be typed at once.
  async function submit(event) {
    event.preventDefault();
    const typed = input.current.value.trim();
    if (!typed) return;
    write("");
    const answer = await call("products", { search: typed, limit: 1 }).catch(() => null);
    if (answer?.items.length) add(answer.items[0]);
    else if (input.current?.value === "") write(typed); // The list below then says what went wrong.
  }
  const draw = (page) => page && text && html`
    <${Offers} items=${page.items} act=${choose} detail=${(item) => REASONS.get(item.held_back)?.tag} empty="No product matches." />
    ${page.hasMore && html`<button type="button" onClick=${showMore}>Show more</button>`}`;
  return html`
    <form id="product-form" class="row" role="search" onSubmit=${submit}>
      <input id="product" ref=${input} type="search" placeholder="Find a product" aria-label="Product" maxlength="200"
             autocomplete="off" onInput=${({ target }) => setText(target.value)} />
    </form>
    <${Panel} id="products" answer=${found} waiting="">${draw}<//>`;
}

export function Cart({ customer, at, cart, setCart }) {
  const [checkout, setCheckout] = useState(false);
  const ids = cart.map((item) => item.product_id);
  const last = cart.at(-1);
  const without = (item, items) => items.filter((other) => other.product_id !== item.product_id);
  const add = (item) => setCart((items) => [...without(item, items), item]);
  const remove = (item) => setCart((items) => without(item, items));

  // A request's `exclude` has a limit, so the cart is taken out of the answers here.
  const limit = Math.min(SUGGESTIONS + cart.length, MAX_LIMIT);
  const outsideCart = ({ items }) => items.filter((item) => !ids.includes(item.product_id)).slice(0, SUGGESTIONS);
  const nextPath = customer ? path("users", customer, "cart", "next") : "cart/next";
  const contents = { items: ids.map((product_id) => ({ product_id })) };
  const next = useAnswer(() => call(nextPath, { at, checkout, limit: SUGGESTIONS }, contents), [customer, at, checkout, ids]);
  const discover = useAnswer(async () => Boolean(customer) && call(path("users", customer, "discover"), { at, limit }), [customer, at, limit]);
  const similar = useAnswer(async () => Boolean(last) && call(path("products", last.product_id, "similar"), { limit }), [ids]);

  const chance = (item) => percent(item.probability);
  const empty = (answer, text) => (answer.group === "control" ? "The running experiment holds this customer back." : text);
  const drawNext = (answer) => html`
    <${Offers} items=${outsideCart(answer)} act=${add} detail=${chance} marksNew=${customer} empty=${empty(answer, "Nothing more is on offer.")} />`;
  const drawDiscover = (answer) => answer
    ? html`<${Offers} items=${outsideCart(answer)} act=${add} detail=${chance} empty=${empty(answer, "They have tried everything on offer.")} />`
    : html`<${Note}>Open a customer to see what they might try.<//>`;
  const drawSimilar = (answer) => answer && last
    ? html`<p class="quiet">Instead of ${nameOf(last)}</p><${Offers} items=${outsideCart(answer)} act=${add} empty="Nothing is like it." />`
    : html`<${Note}>The last product in the cart gets substitutes.<//>`;
  return html`
    <section class="card" aria-labelledby="cart-title">
      <h2 id="cart-title">Try a cart</h2>
      <div class="columns">
        <div>
          <${ProductSearch} add=${add} />
          <h3>In the cart</h3>
          <div id="cart"><${Offers} items=${cart} verb="Remove" act=${remove} empty="Empty. Find a product, or choose a suggestion." /></div>
          <div class="row spread">
            <label><input id="checkout" type="checkbox" checked=${checkout} onChange=${({ target }) => setCheckout(target.checked)} /> At checkout</label>
            ${cart.length > 1 && html`<button type="button" onClick=${singleClick(() => setCart([]))}>Empty the cart</button>`}
          </div>
        </div>
        <div><h3 id="next-title">${checkout ? "Probably forgotten" : "Comes next"}</h3><${Panel} id="next" answer=${next}>${drawNext}<//></div>
        <div><h3>New to try</h3><${Panel} id="discover" answer=${discover}>${drawDiscover}<//></div>
        <div><h3>Substitutes</h3><${Panel} id="similar" answer=${similar}>${drawSimilar}<//></div>
      </div>
    </section>`;
}
