// What a manager asks first: does it work, and is it being fed?

import { call } from "./api.js";
import { ago, daysBetween, inWords } from "./clock.js";
import { linkTo, useAnswer } from "./hooks.js";
import { Accuracy, Technical } from "./model.js";
import { Note, Panel, Tag } from "./parts.js";
import { REASONS } from "./products.js";
import { html } from "./vendor/htm-preact.js";
import { counted, number } from "./words.js";

// These two are the limits of the alerts in the monitoring guide.
const MAX_DAYS_WITHOUT_ORDER = 3;
const MAX_DAYS_OF_MODEL = 7;

const fine = (text) => ({ isFine: true, text });
const toCheck = (text) => ({ isFine: false, text });

function stateOfOrders({ last_order_at, now, has_dates }) {
  if (!last_order_at) return toCheck("No order is known yet.");
  const undated = has_dates ? "" : " Imported orders have no dates, so they count from the first import.";
  const latest = `The latest was placed ${ago(last_order_at, now)}, on ${inWords(last_order_at)}.${undated}`;
  if (daysBetween(last_order_at, now) <= MAX_DAYS_WITHOUT_ORDER) return fine(`Orders are arriving. ${latest}`);
  return toCheck(`No new orders are arriving. ${latest} Check the shop's connection or the imports.`);
}

function stateOfTraining({ last_training, last_order_at, rolled_back, now }, model) {
  const age = `The model in use was trained ${ago(model.trained_at, now)}.`;
  const last = last_training && `The last training, ${ago(last_training.ended_at, now)},`;
  if (last_training?.outcome === "failed") return toCheck(`${last} failed. The trainer's log says why. ${age}`);
  if (rolled_back) return toCheck(`${age} It was rolled back to, so no newer one is used until someone activates it.`);
  if (last_order_at && daysBetween(model.trained_at, last_order_at) > MAX_DAYS_OF_MODEL) {
    return toCheck(`${age} Over a week of orders has come since, so trainings have stopped or their models are not used.`);
  }
  return fine(last_training?.outcome === "not_activated" ? `${age} ${last} made a model that is not in use.` : age);
}

function Check({ title, state: { isFine, text } }) {
  return html`<h3>${title} <${Tag} kind=${isFine ? "good" : "warm"}>${isFine ? "fine" : "check"}<//></h3><p>${text}</p>`;
}

function HeldBack({ counts }) {
  const line = ([reason, { title }]) => html`
    <li><a href=${linkTo({ view: "products", held: reason })}>${title}</a><span class="number">${number(counts[reason])}</span></li>`;
  return html`<${Note}>No list or shelf offers these.<//><ul id="held-back" class="counts">${[...REASONS].map(line)}</ul>`;
}

export function Overview({ shop }) {
  const model = useAnswer(() => call("model"), []);
  const arrivals = (active) => html`
    <${Check} title="Orders" state=${stateOfOrders(shop)} />
    <${Check} title="Training" state=${stateOfTraining(shop, active)} />
    <${Note}>It learned from ${counted(active.orders, "order")} of ${counted(active.customers, "customer")}.<//>`;
  return html`
    <section class="card" aria-label="How well it predicts">
      <${Panel} id="accuracy" answer=${model}>${(active) => html`<${Accuracy} model=${active} />`}<//>
    </section>
    <div class="pair">
      <section class="card" aria-labelledby="arrivals-title">
        <h2 id="arrivals-title">Is it up to date?</h2>
        <${Panel} id="arrivals" answer=${model}>${arrivals}<//>
      </section>
      <section class="card" aria-labelledby="held-back-title">
        <h2 id="held-back-title">Products that are held back</h2>
        <${HeldBack} counts=${shop.held_back} />
      </section>
    </div>
    <details class="card">
      <summary id="model-title">Active model, for engineers</summary>
      <${Technical} />
    </details>`;
}
