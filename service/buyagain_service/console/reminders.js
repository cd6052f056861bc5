// The lists of customers who are due, and of those who have gone quiet.

import { call, path } from "./api.js";
import { inWords, timeToPredict } from "./clock.js";
import { NO_DATES, Status } from "./due.js";
import { linkTo, useAnswer, useSettled } from "./hooks.js";
import { Choices, Note, Panel, ProductName, Table, TimeField } from "./parts.js";
import { html } from "./vendor/htm-preact.js";
import { counted, number, percent } from "./words.js";

const SHOWN_CUSTOMERS = 50;
const SHOWN_PRODUCTS = 3;
const WINDOWS = ["3", "7", "14", "30"];
const COLUMNS = ["Customer", "Last order", "Chance of an order", "Spent in a year", "Remind them of"];

function headline({ total, audience, within }) {
  const customers = counted(total, "customer");
  if (audience === "quiet") return `${customers} ${total === 1 ? "has" : "have"} gone quiet`;
  return `${customers} ${total === 1 ? "is" : "are"} due within ${within} days`;
}

function Member({ member, at }) {
  const usually = member.usual_gap_days && `usually every ${counted(member.usual_gap_days, "day")}`;
  const cells = [
    html`${counted(member.days_since_last, "day")} ago <span class="reason">${usually}</span>`,
    percent(member.order_probability),
    member.spend_at_stake ? number(member.spend_at_stake) : "–",
    html`<ul class="plain">${member.items.map((item) => html`<li><${ProductName} item=${item} /></li>`)}</ul>`,
  ];
  return html`
    <tr>
      <th scope="row">
        <a class="customer" title=${member.user_id} href=${linkTo({ customer: member.user_id, at })}>${member.user_id}</a>
        <${Status} status=${member.status} />
      </th>
      ${cells.map((cell, column) => html`<td data-label=${COLUMNS[column + 1]}>${cell}</td>`)}
    </tr>`;
}

function List({ list }) {
  const { users, total, audience, within, at } = list;
  const order = audience === "due"
    ? "Their usual time between orders is up, or soon will be. The likeliest to order come first."
    : "They were regulars, and have stayed away far longer than usual. The biggest spenders come first.";
  const command = `buyagain export ${audience}.csv --audience ${audience} --within ${within}${at ? ` --at ${at}` : ""}`;
  return html`
    <h2 class="headline">${headline(list)}</h2>
    <${Note}>${order}${total > users.length && ` These are the first ${users.length}.`}<//>
    ${users.some((member) => member.group) && html`
      <p class="banner">An experiment is running, so those whom it holds back are left out, or get their most bought products.</p>`}
    ${users.length > 0 && html`
      <${Table} label="Customers" columns=${COLUMNS}>${users.map((member) => html`<${Member} member=${member} at=${at} />`)}<//>`}
    <${Note}>
      Looking at this list sends nothing. <code>${command}</code> writes all of it for a mailing tool, less those who were
      ${" "}reminded lately. Add <code>--contacts</code> with your file of customers to get their names and addresses.
    <//>`;
}

function Lists({ place, go, shop }) {
  const audience = place.list === "quiet" ? "quiet" : "due";
  const within = WINDOWS.includes(place.within) ? place.within : "7";
  const chosenTime = timeToPredict(place.at, shop);
  const at = useSettled(chosenTime);
  async function load() {
    const list = await call(path("audiences", audience), { within, at, customers: SHOWN_CUSTOMERS, limit: SHOWN_PRODUCTS });
    return list && { ...list, audience, within, at };
  }
  const answer = useAnswer(load, [audience, within, at]);
  const day = (chosenTime ?? shop.now).slice(0, 10);
  const chooseDay = (chosen) => go({ at: chosen === shop.now.slice(0, 10) ? "now" : `${chosen}T00:00` }, { replace: true });
  return html`
    <div class="row spread">
      <${Choices} label="List" options=${[["due", "Due"], ["quiet", "Gone quiet"]]} chosen=${audience} choose=${(list) => go({ list })} />
      <div class="row">
        <label>Within <select id="within" value=${within} onChange=${({ target }) => go({ within: target.value })}>
          ${WINDOWS.map((days) => html`<option value=${days}>${days} days</option>`)}
        </select></label>
        <label>of <${TimeField} id="day" type="date" value=${day} change=${chooseDay} /></label>
      </div>
    </div>
    ${chosenTime && !place.at && html`<p class="banner">The orders end on ${inWords(shop.last_order_at)}, so this list is for the day after.</p>`}
    <${Panel} id="audience" answer=${answer.loading ? { loading: true } : answer}
              waiting="Going through the customers. In a large shop this takes a few minutes…">
      ${(list) => html`<${List} list=${list} />`}
    <//>`;
}

export function Reminders(properties) {
  const content = properties.shop.has_dates ? html`<${Lists} ...${properties} />` : html`<h2>Reminders</h2><p>${NO_DATES}</p>`;
  return html`<section class="card" aria-label="Reminders">${content}</section>`;
}
