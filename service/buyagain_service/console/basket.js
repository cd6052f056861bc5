// The predicted basket, with its reasons; in a replay, beside what was bought.

import { call, path } from "./api.js";
import { drawCurve } from "./curve.js";
import { orderTitle } from "./history.js";
import { bar, counted, element, figures, nameOf, note, percent, tag, twin } from "./page.js";

export function fetchBasket({ customer, at }) {
  return call(path("users", customer, "next-basket"), { at, explain: true, curve: true });
}

function compare(basket, { orders, replayed }) {
  const earlier = orders.filter((order) => Date.parse(order.placed_at) < Date.parse(replayed.placed_at));
  const known = new Set(earlier.flatMap((order) => order.items.map((item) => item.product_id)));
  const predicted = new Set(basket.items.map((item) => item.product_id));
  const reorders = replayed.items.filter((item) => known.has(item.product_id));
  const missed = reorders.filter((item) => !predicted.has(item.product_id));
  const hits = reorders.length - missed.length;
  return {
    bought: new Set(replayed.items.map((item) => item.product_id)),
    figures: [
      ["Found", `${hits} of ${counted(reorders.length, "reorder")}`],
      ["Actual F1", reorders.length ? ((2 * hits) / (predicted.size + reorders.length)).toFixed(2) : "–"],
    ],
    lists: [["Missed", missed], ["Bought for the first time", replayed.items.filter((item) => !known.has(item.product_id))]]
      .filter(([, items]) => items.length)
      .map(([title, items]) => [element("h3", {}, title), element("p", {}, items.map(nameOf).join(" · "))]),
  };
}

export function drawBasket(basket, state, leaveReplay) {
  const replay = state.replayed && compare(basket, state);
  const banner = replay && element("p", { class: "banner row spread" },
    `Replay of ${orderTitle(state.replayed, state.orders, state.dated)}, from the orders before it.`,
    element("button", { type: "button", click: leaveReplay }, "Leave replay"));
  const heldBack = basket.group === "control";
  if (heldBack && !basket.items.length) {
    return [banner, note("The running experiment holds this customer back, so they are shown nothing.")];
  }
  if (!basket.items.length) {
    return [banner, note("Nothing that they bought before this time is on offer, so there is nothing to buy again."), replay?.lists];
  }
  const whyRule = heldBack ? "the running experiment holds this customer back" : "the model did not beat that rule on this shop's orders";
  const line = (item) => element("li", {},
    element("span", { class: "name" }, nameOf(item), twin(item, basket.items), item.quantity !== 1 && tag(`× ${item.quantity}`),
      item.substitute_for && tag(`substitute for ${state.names.get(item.substitute_for) ?? item.substitute_for}`, "warm"),
      replay && (replay.bought.has(item.product_id) ? tag("✓ bought", "good") : tag("not bought"))),
    bar(item.probability), element("span", { class: "number" }, percent(item.probability)),
    element("span", { class: "reason" }, item.explanation.text));
  return [
    banner,
    basket.degraded && element("p", { class: "error" }, "The database is down, so this history may be stale."),
    figures([["Expected F1", basket.expected_f1.toFixed(2)], ["No reorder", percent(basket.none_probability)], ...(replay?.figures ?? [])]),
    element("ol", { class: "items", tabindex: 0, "aria-label": "Predicted products" }, basket.items.map(line)),
    replay?.lists,
    element("h3", {}, `Why the basket ends at ${basket.items.length}`),
    basket.rule
      ? note(`The rule “${basket.rule}” chose it, because ${whyRule}.`)
      : [drawCurve(basket.curve, basket.items.length), note("Each further product finds more of the order, and is likelier to be wrong. The basket stops where expected F1 peaks.")],
    replay && note("The model may have been trained on this order. Its held-out scores are under Active model."),
  ];
}
