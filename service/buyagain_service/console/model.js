// The active model, its held-out scores, and how the service is doing.

import { call } from "./api.js";
import { inWords } from "./clock.js";
import { bar, counted, element, figures, note } from "./page.js";

// From Prometheus's text format: the samples of a metric whose labels hold the text.
function samples(metrics, name, label) {
  const lines = metrics.split("\n").filter((line) => line.startsWith(`buyagain_${name}{`) && line.includes(label));
  return lines.map((line) => ({ limit: Number(line.match(/le="([\d.e-]+)"/)?.[1] ?? Infinity), value: Number(line.split(" ").at(-1)) }));
}

const total = (...which) => samples(...which).reduce((sum, { value }) => sum + value, 0);

function liveAccuracy(metrics, version) {
  const label = `model_version="${version}"`, orders = total(metrics, "live_f1_count", label);
  if (!orders) return note("No new order with a reorder has arrived since the service started.");
  return figures([["F1", (total(metrics, "live_f1_sum", label) / orders).toFixed(3)], ["New orders", orders.toLocaleString("en")]]);
}

function latency(metrics) {
  const label = 'route="next_basket"', requests = total(metrics, "request_seconds_count", label);
  if (!requests) return note("No basket has been asked for yet.");
  const buckets = samples(metrics, "request_seconds_bucket", label).sort((a, b) => a.limit - b.limit);
  const { limit } = buckets.find(({ value }) => value >= 0.99 * requests);
  return figures([
    ["Mean", `${((1000 * total(metrics, "request_seconds_sum", label)) / requests).toFixed(2)} ms`],
    ["99% within", limit === Infinity ? `over ${buckets.at(-2).limit} s` : `${1000 * limit} ms`],
    ["Requests", requests.toLocaleString("en")],
  ]);
}

function scores(model) {
  const rows = Object.entries(model.scores).filter(([, { f1 }]) => f1).map(([method, { f1 }]) =>
    element("li", { class: method !== "buyagain" && "rival" },
      element("span", { class: "name" }, method), bar(f1), element("span", { class: "number" }, f1.toFixed(3))));
  return rows.length ? element("ul", { class: "items" }, rows) : note("There were no held-out orders to score.");
}

export async function drawModel() {
  const [model, metrics] = await Promise.all([call("model"), call("metrics")]);
  const column = (title, ...content) => element("div", {}, element("h3", {}, title), content);
  return element("div", { class: "columns" },
    column("Version", element("p", {}, model.model_version),
      note(`Preset ${model.preset}, trained on ${inWords(model.trained_at)} with ${counted(model.orders, "order")} from ${counted(model.customers, "customer")}.`),
      model.rule && note(`Baskets come from the rule “${model.rule}”.`)),
    column("F1 on held-out orders", scores(model)),
    column("Live accuracy", liveAccuracy(metrics, model.model_version)),
    column("Latency of next-basket", latency(metrics)));
}
