// Whether one customer is due, and what they are running out of.

import { inWords } from "./clock.js";
import { Chance, Figures, Note, ProductName, Tag } from "./parts.js";
import { html } from "./vendor/htm-preact.js";
import { counted, percent } from "./words.js";

export const NO_DATES = "This shop's orders have no dates, so nobody can be due or have gone quiet.";

const KINDS = { due: "good", late: "warm", quiet: "warm" };
const DAY_AND_MONTH = { day: "numeric", month: "short" };

export const Status = ({ status }) => html`<${Tag} kind=${KINDS[status]}>${status}<//>`;

export function Due({ due }) {
  if (due.days_since_last === null) return html`<${Note}>They had not ordered by this time.<//>`;
  const next = due.next_order;
  const range = next && [next.earliest, next.latest].map((day) => inWords(day, DAY_AND_MONTH)).join(" to ");
  const pairs = [
    ["Status", due.status],
    [`Chance of an order in ${due.within} days`, percent(due.order_probability)],
    ["Likely next order", next ? range : "not soon"],
  ];
  const usually = due.usual_gap_days ? `, and usually order every ${counted(due.usual_gap_days, "day")}` : "";
  const line = (item) => html`<li><span><${ProductName} item=${item} /></span><${Chance} of=${item.probability} /></li>`;
  return html`
    <div class="columns">
      <div>
        <${Figures} pairs=${pairs} />
        <${Note}>They last ordered ${counted(due.days_since_last, "day")} before this time${usually}.<//>
      </div>
      ${due.items.length > 0 && html`
        <div>
          <h3>Likeliest to be bought within ${due.within} days</h3>
          <ol class="items">${due.items.map(line)}</ol>
        </div>`}
    </div>`;
}
