// A customer's history, as a grid of products by orders.

import { Note, ProductName } from "./parts.js";
import { html, useLayoutEffect, useMemo, useState } from "./vendor/htm-preact.js";
import { counted } from "./words.js";

const ORDERS_A_PAGE = 18;
const OTHER_PRODUCTS = 12;

// Returns each product with the ids of its orders, most bought first.
function productsOf(orders) {
  const products = new Map();
  for (const order of orders) {
    for (const item of order.items) {
      if (!products.has(item.product_id)) products.set(item.product_id, { item, orderIds: new Set() });
      products.get(item.product_id).orderIds.add(order.order_id);
    }
  }
  return [...products.values()].sort((a, b) => b.orderIds.size - a.orderIds.size);
}

function Grid({ columns, rows, predicted, replayed, replay }) {
  const marked = (order) => (order === replayed ? "replayed" : null);
  const heading = (order) => html`
    <th key=${order.order_id} scope="col" class=${marked(order)}>
      <button type="button" title="Replay ${order.title}" aria-label="Replay ${order.title}" aria-pressed=${String(order === replayed)}
              onClick=${() => replay(order === replayed ? null : order.order_id)}>${order.label}</button>
    </th>`;
  const dot = () => html`<span class="dot" role="img" aria-label="bought" />`;
  const row = ({ item, orderIds }) => html`
    <tr key=${item.product_id} class=${predicted.has(item.product_id) ? "predicted" : null}>
      <th scope="row"><${ProductName} item=${item} /></th>
      ${columns.map((order) => html`<td class=${marked(order)}>${orderIds.has(order.order_id) && dot()}</td>`)}
    </tr>`;
  return html`
    <div class="scroller from-the-end" tabindex="0" role="group" aria-label="Products by orders">
      <table class="grid">
        <thead><tr><td />${columns.map(heading)}</tr></thead>
        <tbody>${rows.map(row)}</tbody>
      </table>
    </div>`;
}

export function History({ orders, replayed, basket, replay }) {
  const [chosenPage, setPage] = useState(0);
  const [showsAll, setShowsAll] = useState(false);
  const products = useMemo(() => productsOf(orders), [orders]);
  useLayoutEffect(() => {
    if (replayed) setPage(Math.floor(orders.indexOf(replayed) / ORDERS_A_PAGE));
  }, [replayed?.order_id]);
  const lastPage = Math.ceil(orders.length / ORDERS_A_PAGE) - 1;
  const page = Math.min(chosenPage, lastPage);
  const columns = orders.slice(page * ORDERS_A_PAGE, (page + 1) * ORDERS_A_PAGE).reverse();

  // Every product of the basket and of the replayed order has a row, however rarely it was bought.
  const predicted = new Set(basket?.items.flatMap((item) => [item.product_id, item.substitute_for]));
  const isInBasket = ({ item }) => predicted.has(item.product_id);
  const isReplayed = (product) => !isInBasket(product) && product.orderIds.has(replayed?.order_id);
  const isOnPage = (product) => columns.some((order) => product.orderIds.has(order.order_id));
  const others = products.filter((product) => !isInBasket(product) && !isReplayed(product) && isOnPage(product));
  const rows = [...products.filter(isInBasket), ...products.filter(isReplayed), ...others.slice(0, showsAll ? undefined : OTHER_PRODUCTS)];

  const newest = orders.length - page * ORDERS_A_PAGE;
  return html`
    <${Note}>
      ${counted(orders.length, "order")} of ${counted(products.length, "product")}. Those in the basket are green. Choose an
      ${" "}order to replay it.
    <//>
    ${lastPage > 0 && html`
      <div class="row spread">
        <button type="button" disabled=${page === lastPage} onClick=${() => setPage(page + 1)}>Older</button>
        <span class="quiet">Orders ${newest - columns.length + 1} to ${newest}</span>
        <button type="button" disabled=${page === 0} onClick=${() => setPage(page - 1)}>Newer</button>
      </div>`}
    <${Grid} ...${{ columns, rows, predicted, replayed, replay }} />
    ${others.length > OTHER_PRODUCTS && html`
      <p>
        <button type="button" onClick=${() => setShowsAll(!showsAll)}>
          ${showsAll ? "Show fewer products" : `Show ${counted(others.length - OTHER_PRODUCTS, "more product")}`}
        </button>
      </p>`}`;
}
