// Holds the chosen customer and time, and redraws the panels when they change.

import { access, call, useKey } from "./api.js";
import { drawBasket, fetchBasket } from "./basket.js";
import { emptyCart, showCart } from "./cart.js";
import { daysAfter, daysBetween, usualGap } from "./clock.js";
import { drawHistory, fetchOrders } from "./history.js";
import { drawModel } from "./model.js";
import { byId, counted, element, nameOf, note, onPause, show } from "./page.js";

let state = { orders: [] };

const findCustomers = async () => (await call("users", { prefix: byId("customer").value.trim(), limit: 10 })).users;

function showCustomers() {
  return show(byId("customers"), async () => {
    const chip = ({ user_id, orders }) => element("button",
      { type: "button", class: "chip", title: user_id, "aria-pressed": `${user_id === state.customer}`, click: () => open(user_id) },
      element("b", {}, user_id), counted(orders, "order"));
    const found = await findCustomers();
    return found.length ? element("div", { class: "chips" }, found.map(chip)) : note("No customer's id starts like that.");
  });
}

async function open(customer) {
  const mine = (state = { customer, orders: [] }), panels = [byId("basket"), byId("history")];
  history.replaceState(null, "", `#${new URLSearchParams({ customer })}`);
  byId("basket-title").textContent = `Next basket of ${customer}`;
  byId("when").hidden = true;
  for (const panel of panels) panel.replaceChildren();
  emptyCart();
  showCart(mine);
  showCustomers();
  const loading = Promise.all([fetchOrders(customer), call("model")]);
  for (const panel of panels) show(panel, () => loading.then(() => note("Loading…")));
  try {
    const [orders, model] = await loading;
    const names = new Map(orders.flatMap((order) => order.items.map((item) => [item.product_id, nameOf(item)])));
    if (state === mine) change({ orders, names, dated: model.clock !== "sequence", ...nextOrder(orders, model.clock !== "sequence") });
  } catch (error) {
    if (state !== mine) return;
    const again = () => element("button", { type: "button", click: () => open(customer) }, "Try again");
    for (const panel of panels) show(panel, () => element("p", { class: "error", role: "alert" }, error.message, " ", again()));
  }
}

// An old data set has no use for now, so the time starts at the customer's usual gap after their last order.
function nextOrder(orders, dated) {
  return { replayed: null, at: dated && orders.length ? daysAfter(orders[0].placed_at, usualGap(orders)) : null };
}

function change(changes) {
  const now = (state = { ...state, ...changes });
  const leave = () => change(nextOrder(now.orders, now.dated));
  const replay = (order) => (order === now.replayed ? leave() : change({ replayed: order, at: order.placed_at }));
  showTime();
  showCart(now);
  if (!now.orders.length) {
    show(byId("basket"), () => note("This customer has no orders, so there is nothing to buy again."));
    show(byId("history"), () => note("No orders."));
    return;
  }
  let basket;
  const fetched = () => (basket ??= fetchBasket(now).catch((error) => { basket = null; throw error; }));
  show(byId("basket"), async () => drawBasket(await fetched(), now, leave)).then(showModel);
  show(byId("history"), async () => {
    const { items } = await fetched().catch(() => ({ items: [] }));
    return drawHistory(now, new Set(items.map((item) => item.substitute_for ?? item.product_id)), replay);
  });
}

function showTime() {
  const { orders, at, dated, replayed } = state;
  byId("when").hidden = !dated || !orders.length || Boolean(replayed);
  if (byId("when").hidden) return;
  const days = at && Math.floor(daysBetween(orders[0].placed_at, at));
  const words = !at ? "now" : days < 0 ? "before the last order" : `${counted(days, "day")} after the last order`;
  if (document.activeElement !== byId("at")) byId("at").value = at ?? "";
  byId("days").max = Math.max(45, 3 * usualGap(orders));
  byId("days").value = days ?? byId("days").max;
  byId("days").ariaValueText = byId("days-text").value = words;
}

const showModel = () => show(byId("model"), drawModel);

async function start() {
  const customer = new URLSearchParams(location.hash.slice(1)).get("customer");
  showModel();
  if (customer) return open(customer);
  showCustomers();
  showCart(state);
  for (const id of ["basket", "history"]) show(byId(id), () => note("Open a customer."));
  const found = await findCustomers().catch(() => []);
  const [busiest] = found.sort((a, b) => b.orders - a.orders);
  if (busiest && !state.customer) open(busiest.user_id);
}

onPause(byId("customer"), showCustomers);
onPause(byId("at"), () => byId("at").value && byId("at").checkValidity() && change({ at: byId("at").value }));
byId("days").addEventListener("input", () => change({ at: daysAfter(state.orders[0].placed_at, byId("days").valueAsNumber) }));
byId("now").addEventListener("click", () => change({ at: null }));
byId("refresh").addEventListener("click", showModel);
byId("customer-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  // An e-mail address finds the hash that stands for it, which keeps the address out of the browser's history.
  const typed = byId("customer").value.trim(), [first] = await findCustomers().catch(() => []);
  if (!/\S@\S+\.\S/.test(typed)) return typed && open(typed);
  first ? open(first.user_id) : showCustomers();
});
for (const link of document.querySelectorAll("[data-jump]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).focus();
    byId(link.hash.slice(1)).scrollIntoView();
  });
}

function askForKey(asking, error = "") {
  byId("key-form").hidden = !asking;
  byId("shop").hidden = asking;
  byId("key-error").hidden = !error;
  byId("key-error").textContent = error;
  byId(asking ? "key" : "customer").focus();
}

access.addEventListener("refused", ({ detail }) => askForKey(true, detail.hadKey ? "The service refused that key." : ""));
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  if (!/^[ -~]+$/.test(key)) return askForKey(true, "A key holds only printable ASCII characters.");
  useKey(key);
  byId("key").value = "";
  askForKey(false);
  start();
});
window.addEventListener("hashchange", start);
start();
