// The demo shop's own code: a cart that lives in the page, and a menu that stands for signing in.

import { call } from "./console/api.js";
import { nameOf } from "./console/words.js";

const CUSTOMERS_IN_MENU = 12;

const byId = (id) => document.getElementById(id);
const element = (name, properties) => Object.assign(document.createElement(name), properties);
const shelves = document.querySelectorAll("buyagain-shelf");
const cart = new Map(); // By product id, in the order of adding.

function showCart() {
  const items = [...cart.values()];
  const total = items.reduce((sum, item) => sum + item.quantity * (item.price ?? 0), 0);
  const totalText = total ? `Total: ${total.toLocaleString("en-US", { style: "currency", currency: "USD" })}` : "";
  byId("cart").replaceChildren(...items.map(lineOf));
  byId("total").textContent = items.length ? totalText : "It is empty. Add something, and see what you may have forgotten.";
  for (const shelf of shelves) shelf.cartChanged();
}

function lineOf(item) {
  function remove() {
    cart.delete(item.product_id);
    showCart();
    byId("cart-title").focus();
  }
  const line = element("li");
  line.append(
    element("span", { textContent: `${item.quantity} × ${nameOf(item)}` }),
    element("button", { type: "button", textContent: "Remove", ariaLabel: `Remove: ${nameOf(item)}`, onclick: remove }),
  );
  return line;
}

function signIn() {
  const customer = byId("customer").value;
  for (const shelf of shelves) shelf.setAttribute("token-url", `store/token?${new URLSearchParams({ customer })}`);
  cart.clear();
  showCart();
}

const handler = {
  contents: () => [...cart.keys()],
  add(item) {
    cart.set(item.product_id, item);
    showCart();
  },
};

const { users } = await call("users", { limit: 100 });
const regulars = users.sort((one, other) => other.orders - one.orders).slice(0, CUSTOMERS_IN_MENU);
byId("customer").append(...regulars.map(({ user_id }) => new Option(`customer ${user_id}`, user_id)));
byId("customer").value = regulars[0]?.user_id ?? "";
byId("customer").addEventListener("change", signIn);
for (const shelf of shelves) shelf.handler = handler;
signIn();
