// A customer's history, as a grid of products by orders.

import { call, path } from "./api.js";
import { inWords } from "./clock.js";
import { counted, element, nameOf, note } from "./page.js";

const ORDERS = 20, PRODUCTS = 24, MOST_PAGES = 20;

export async function fetchOrders(customer) {
  const orders = [];
  for (let offset = 0, pages = 0; offset !== null && pages < MOST_PAGES; pages++) {
    const page = await call(path("users", customer, "orders"), { offset });
    orders.push(...page.orders);
    offset = page.next_offset;
  }
  return orders;
}

export function orderTitle(order, orders, dated) {
  return dated ? inWords(order.placed_at) : `order ${orders.length - orders.indexOf(order)}`;
}

export function drawHistory({ orders, replayed, dated }, predicted, replay) {
  const shown = orders.slice(0, ORDERS).reverse(), products = new Map();
  for (const order of orders) {
    for (const item of order.items) {
      if (!products.has(item.product_id)) products.set(item.product_id, { ...item, orders: new Set() });
      products.get(item.product_id).orders.add(order);
    }
  }
  const weight = (product) => shown.filter((order) => product.orders.has(order)).length;
  const rows = [...products.values()]
    .sort((a, b) => predicted.has(b.product_id) - predicted.has(a.product_id) || weight(b) - weight(a))
    .slice(0, PRODUCTS);
  const marked = (order) => (order === replayed ? "replayed" : false);
  const heading = (order) => {
    const title = `Replay ${orderTitle(order, orders, dated)}`;
    const label = dated ? inWords(order.placed_at, { day: "numeric", month: "short" }) : orderTitle(order, orders, dated);
    const button = { type: "button", title, "aria-label": title, "aria-pressed": `${order === replayed}` };
    return element("th", { scope: "col", class: marked(order) }, element("button", { ...button, click: () => replay(order) }, label));
  };
  const row = (product) => element("tr", { class: predicted.has(product.product_id) && "predicted" },
    element("th", { scope: "row", title: `${nameOf(product)} (${product.product_id})` }, nameOf(product)),
    shown.map((order) => element("td", { class: marked(order) },
      product.orders.has(order) && element("span", { class: "dot", role: "img", "aria-label": "bought" }))));
  const table = element("table", { class: "grid" },
    element("thead", {}, element("tr", {}, element("td"), shown.map(heading))),
    element("tbody", {}, rows.map(row)));
  return [
    note(`${counted(orders.length, "order")} of ${counted(products.size, "product")}. Products in the basket are green. Choose an order to replay it.`),
    element("div", { class: "scroller from-the-end", tabindex: 0, role: "group", "aria-label": "Products by orders" }, table),
    (orders.length > ORDERS || products.size > PRODUCTS) && note(`Shown: the last ${counted(shown.length, "order")} and ${counted(rows.length, "product")}.`),
  ];
}
