// A cart to fill, with what comes next, what is new to try and what substitutes.

import { call, path } from "./api.js";
import { byId, element, nameOf, note, onPause, percent, show, tag, twin } from "./page.js";

const LIMIT = 8;
const cart = new Map();
let shopper = {};

function offers(items, whenEmpty, figure = () => "") {
  const line = (item) => element("li", {},
    element("button", { type: "button", "aria-label": `Add ${nameOf(item)}`, click: () => add(item) },
      element("span", { class: "name" }, nameOf(item), twin(item, items), shopper.customer && item.new && tag("new", "warm")),
      element("span", { class: "number" }, figure(item)), element("span", { class: "sign" }, "+")));
  return items.length ? element("ul", { class: "offers" }, items.map(line)) : note(whenEmpty);
}

function add(item) {
  cart.set(item.product_id, item);
  byId("product").value = "";
  searchProducts();
  showCart();
}

function remove(item) {
  cart.delete(item.product_id);
  showCart();
}

async function findProducts() {
  const search = byId("product").value.trim();
  return search ? (await call("products", { search, limit: 6 })).items : null;
}

function searchProducts() {
  show(byId("products"), async () => {
    const found = await findProducts();
    return found && offers(found, "No product matches.", (item) => (item.available ? "" : "unavailable"));
  });
}

// A request's `exclude` has a limit, so the cart is taken out here.
const outsideCart = (items) => items.filter((item) => !cart.has(item.product_id)).slice(0, LIMIT);

export function showCart(state = shopper) {
  shopper = state;
  const { customer, at } = shopper, items = [...cart.values()], checkout = byId("checkout").checked;
  const chance = (item) => percent(item.probability), limit = Math.min(LIMIT + cart.size, 100);
  byId("next-title").textContent = checkout ? "Probably forgotten" : "Comes next";
  show(byId("cart"), () => {
    const line = (item) => element("li", {},
      element("button", { type: "button", "aria-label": `Remove ${nameOf(item)}`, click: () => remove(item) },
        element("span", { class: "name" }, nameOf(item), twin(item, items)), element("span", { class: "sign" }, "×")));
    return items.length ? element("ol", { class: "offers" }, items.map(line)) : note("Empty. Find a product, or choose a suggestion.");
  });
  show(byId("next"), async () => {
    const where = customer ? path("users", customer, "cart", "next") : "cart/next";
    const body = { items: items.map(({ product_id }) => ({ product_id })) };
    return offers((await call(where, { at, checkout, limit: LIMIT }, body)).items, "Nothing more is on offer.", chance);
  });
  show(byId("discover"), async () => {
    if (!customer) return note("Open a customer to see what they might try.");
    const found = await call(path("users", customer, "discover"), { at, limit });
    return offers(outsideCart(found.items), "They have tried everything on offer.", chance);
  });
  show(byId("similar"), async () => {
    if (!items.length) return note("The last product in the cart gets substitutes.");
    const found = await call(path("products", items.at(-1).product_id, "similar"), { limit });
    const alike = (item) => item.similarity.toFixed(2);
    return [note(`Instead of ${nameOf(items.at(-1))}`), offers(outsideCart(found.items), "Nothing is like it.", alike)];
  });
}

export function emptyCart() {
  cart.clear();
}

onPause(byId("product"), searchProducts);
byId("checkout").addEventListener("change", () => showCart());
byId("product-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [first] = (await findProducts().catch(() => null)) ?? [];
  first ? add(first) : searchProducts();
});
