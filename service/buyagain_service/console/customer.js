// One customer at one time: their basket, their history, and whether they are due.

import { call, path } from "./api.js";
import { Basket } from "./basket.js";
import { timeToPredict } from "./clock.js";
import { Due } from "./due.js";
import { History } from "./history.js";
import { useAnswer, useSettled } from "./hooks.js";
import { Note, Panel } from "./parts.js";
import { html, useLayoutEffect, useRef } from "./vendor/htm-preact.js";
import { ReplayMenu, TimeControls, withTitles } from "./when.js";

async function loadOrders(customer, hasDates) {
  const orders = new Map(); // An order that arrives meanwhile shifts the pages, so the same order may come twice.
  for (let offset = 0; offset !== null; ) {
    const page = await call(path("users", customer, "orders"), { offset });
    for (const order of page.orders) orders.set(order.order_id, order);
    offset = page.next_offset;
  }
  return withTitles([...orders.values()], hasDates);
}

function Predictions({ customer, history, replayed, at, place, go, shop, drawCart }) {
  const orders = history.data;
  const refresh = orders.map((order) => order.order_id).join();
  async function loadBasket() {
    const query = { at, explain: true, curve: true, replay: Boolean(replayed) };
    return { ...(await call(path("users", customer, "next-basket"), query)), replayed };
  }
  const basket = useAnswer(loadBasket, [at, replayed?.order_id], { refresh });
  const loadDue = async () => shop.has_dates && call(path("users", customer, "due"), { at, limit: 5 });
  const due = useAnswer(loadDue, [at], { refresh });

  const basketCard = useRef();
  useLayoutEffect(() => {
    // On a phone the basket is screens above the grid in which a replay is chosen.
    const { top } = basketCard.current.getBoundingClientRect();
    if (replayed && (top < 0 || top > innerHeight / 2)) basketCard.current.scrollIntoView();
  }, [replayed?.order_id]);
  const replay = (orderId) => go({ replay: orderId });

  return html`
    <div class="pair">
      <section class="card" aria-labelledby="basket-title" ref=${basketCard}>
        <h2 id="basket-title">Next basket of ${customer}</h2>
        <${ReplayMenu} orders=${orders} replayed=${replayed} replay=${replay} />
        ${shop.has_intervals && !replayed && html`<${TimeControls} ...${{ orders, place, go, shop }} />`}
        <${Panel} id="basket" answer=${basket}>${(data) => html`<${Basket} basket=${data} orders=${orders} />`}<//>
      </section>
      <section class="card" aria-labelledby="history-title">
        <h2 id="history-title">History</h2>
        <${Panel} id="history" answer=${{ ...history, loading: false }}>
          ${() => html`<${History} orders=${orders} replayed=${replayed} basket=${basket.data} replay=${replay} />`}
        <//>
      </section>
    </div>
    ${shop.has_dates && html`
      <section class="card" aria-labelledby="due-title">
        <h2 id="due-title">When they will order</h2>
        <${Panel} id="due" answer=${due}>${(data) => html`<${Due} due=${data} />`}<//>
      </section>`}
    ${drawCart(at)}`;
}

export function Customer(properties) {
  const { place, shop } = properties;
  const { customer } = place;
  const chosenTime = useSettled(shop.has_intervals ? timeToPredict(place.at, shop) : null);
  // The orders are read again whenever the basket is, so that the grid holds every order that the basket has seen.
  const refresh = [chosenTime, place.replay, shop.last_order_at].join();
  const history = useAnswer(() => loadOrders(customer, shop.has_dates), [customer], { refresh });
  if (!history.data?.length) {
    return html`
      <section class="card" aria-labelledby="basket-title">
        <h2 id="basket-title">Next basket of ${customer}</h2>
        <${Panel} id="basket" answer=${history}>${() => html`<${Note}>There are no orders under this id.<//>`}<//>
      </section>
      ${properties.drawCart(chosenTime)}`;
  }
  const replayed = history.data.find((order) => order.order_id === place.replay);
  const at = replayed?.placed_at ?? chosenTime;
  return html`<${Predictions} ...${{ ...properties, customer, history, replayed, at }} />`;
}
