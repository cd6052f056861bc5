// How well the active model predicts: in plain words, and in the engineer's figures.

import { call } from "./api.js";
import { inWords } from "./clock.js";
import { useAnswer } from "./hooks.js";
import { Figures, Note, Panel } from "./parts.js";
import { html } from "./vendor/htm-preact.js";
import { counted, number, percent } from "./words.js";

const POLL_MS = 10_000;
const CLEAR_LEAD = 2; // A lead of fewer standard errors than this could be chance.
const RULES = { "personal top-N": "each customer's most bought products", "last order": "a repeat of the last order" };

export const ruleInWords = (rule) => RULES[rule] ?? rule;

// Like `train`, it compares the model with the better of the simple rules, by F1.
function headline({ rule, scores }) {
  if (rule) return `Baskets hold ${ruleInWords(rule)}, because the model does not beat that on your orders`;
  const [rival] = Object.keys(RULES).sort((a, b) => scores[b].f1 - scores[a].f1);
  const { f1, f1_lead: lead, f1_lead_error: error } = scores[rival];
  if (lead <= CLEAR_LEAD * (error ?? Infinity)) return `It predicts reorders about as well as ${RULES[rival]}`;
  const gain = f1 ? `${number((100 * lead) / f1, lead / f1 < 0.01 ? 1 : 0)}% ` : "";
  return `It predicts reorders ${gain}better than ${RULES[rival]}`;
}

export function Accuracy({ model }) {
  const own = model.scores[model.rule ?? "buyagain"];
  if (!own?.f1) return html`<h2>There are too few orders to say how well it predicts</h2>`;
  return html`
    <h2 class="headline">${headline(model)}</h2>
    <p>
      On average a basket held <b>${percent(own.recall)}</b> of what the customer bought again,
      ${" "}and <b>${percent(own.precision)}</b> of its products were bought.
    </p>
    <${Note}>
      This was measured on the shop's own orders, which were hidden from the model for the test. Only
      ${" "}an <a href="#view=experiment">experiment</a> can show whether the suggestions sell more.
    <//>`;
}

// From Prometheus's text format: the samples of a metric whose labels hold the text.
function samples(metrics, name, label) {
  const lines = metrics.split("\n").filter((line) => line.startsWith(`buyagain_${name}{`) && line.includes(label));
  const limitOf = (line) => Number(line.match(/le="([\d.e-]+)"/)?.[1] ?? Infinity);
  return lines.map((line) => ({ limit: limitOf(line), value: Number(line.split(" ").at(-1)) }));
}

const total = (...which) => samples(...which).reduce((sum, { value }) => sum + value, 0);

function LiveAccuracy({ metrics, version }) {
  const label = `model_version="${version}"`;
  const orders = total(metrics, "live_f1_count", label);
  const earlier = total(metrics, "live_f1_count", "") - orders;
  const f1 = total(metrics, "live_f1_sum", label) / orders;
  return html`
    ${orders > 0 && html`<${Figures} pairs=${[["F1", f1.toFixed(3)], ["New orders", number(orders)]]} />`}
    ${orders === 0 && html`<${Note}>This model has not been scored on a new order yet.<//>`}
    ${earlier > 0 && html`<${Note}>Earlier models were scored on ${counted(earlier, "order")} since the service started.<//>`}`;
}

function Latency({ metrics }) {
  const label = 'route="next_basket"';
  const requests = total(metrics, "request_seconds_count", label);
  if (!requests) return html`<${Note}>No basket has been asked for yet.<//>`;
  const buckets = samples(metrics, "request_seconds_bucket", label).sort((a, b) => a.limit - b.limit);
  const { limit } = buckets.find(({ value }) => value >= 0.99 * requests) ?? buckets.at(-1);
  const pairs = [
    ["Mean", `${number((1000 * total(metrics, "request_seconds_sum", label)) / requests, 2)} ms`],
    ["99% within", limit === Infinity ? `over ${buckets.at(-2).limit} s` : `${1000 * limit} ms`],
    ["Requests", number(requests)],
  ];
  return html`<${Figures} pairs=${pairs} />`;
}

function Scores({ scores }) {
  const line = ([method, { f1 }]) => html`
    <li class=${method === "buyagain" ? "" : "rival"}>
      <span class="name">${method}</span><meter value=${f1} aria-hidden="true" /><span class="number">${f1.toFixed(3)}</span>
    </li>`;
  return html`
    <ul class="items">${Object.entries(scores).filter(([, { f1 }]) => f1).map(line)}</ul>
    <${Note}>F1 is 1 if a basket holds all of an order's reorders and nothing else, and 0 if it holds none of them.<//>`;
}

export function Technical() {
  const answer = useAnswer(() => Promise.all([call("model"), call("metrics")]), [], { every: POLL_MS });
  const draw = ([model, metrics]) => html`
    <div class="columns">
      <div>
        <h3>Version</h3>
        <p>${model.model_version}</p>
        <${Note}>Preset ${model.preset}, trained on ${inWords(model.trained_at)}.<//>
      </div>
      <div><h3>F1 on held-out orders</h3><${Scores} scores=${model.scores} /></div>
      <div><h3>Live accuracy</h3><${LiveAccuracy} metrics=${metrics} version=${model.model_version} /></div>
      <div><h3>Latency of next-basket</h3><${Latency} metrics=${metrics} /></div>
    </div>`;
  return html`<${Panel} id="model" answer=${answer}>${draw}<//>`;
}
