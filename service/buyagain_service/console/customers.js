// Finds a customer, and shows them with a cart to fill.

import { call } from "./api.js";
import { Cart } from "./cart.js";
import { Customer } from "./customer.js";
import { useAnswer, useSettled } from "./hooks.js";
import { Note, Panel } from "./parts.js";
import { html, useEffect, useState } from "./vendor/htm-preact.js";
import { counted } from "./words.js";

const findCustomers = async (prefix) => (await call("users", { prefix, limit: 10 })).users;

// The service lists an exact match first. An e-mail address or a merged id finds the id that stands for it, which also
// keeps the address out of the browser's history. Part of an id opens a customer only if it fits no other.
function meantCustomer(typed, [first, second]) {
  const isExact = first && (first.user_id === typed || !first.user_id.startsWith(typed));
  return isExact || !second ? first : undefined;
}

function Finder({ customer, open }) {
  const [text, setText] = useState("");
  const [isAmbiguous, setAmbiguous] = useState(false);
  const prefix = useSettled(text.trim());
  const found = useAnswer(() => findCustomers(prefix), [prefix]);
  useEffect(() => {
    // Until someone is chosen, the busiest of the first customers serves as an example.
    const [busiest] = [...(found.data ?? [])].sort((a, b) => b.orders - a.orders);
    if (busiest && !customer && !text && !found.loading) open(busiest.user_id, { replace: true });
  }, [customer, found.data]);

  function type({ target }) {
    setText(target.value);
    setAmbiguous(false);
  }
  async function submit(event) {
    event.preventDefault();
    const typed = event.target.elements.customer.value.trim();
    const users = await findCustomers(typed).catch(() => []); // The list below reports any failure.
    const meant = typed && meantCustomer(typed, users);
    if (meant) open(meant.user_id);
    setAmbiguous(!meant && users.length > 1);
  }
  const chip = ({ user_id, orders }) => html`
    <button type="button" class="chip" title=${user_id} aria-pressed=${String(user_id === customer)} onClick=${() => open(user_id)}>
      <b>${user_id}</b>${counted(orders, "order")}
    </button>`;
  const draw = (users) =>
    users.length ? html`<div class="chips">${users.map(chip)}</div>` : html`<${Note}>No customer's id starts like that.<//>`;
  return html`
    <section class="card" aria-label="Customers">
      <form id="customer-form" class="row" role="search" onSubmit=${submit}>
        <input id="customer" type="search" placeholder="Customer id or e-mail address" aria-label="Customer"
               maxlength="200" autocomplete="off" spellcheck=${false} onInput=${type} />
        <button class="primary">Open</button>
      </form>
      <${Panel} id="customers" answer=${found}>${draw}<//>
      ${isAmbiguous && html`<p class="quiet" role="status">Several ids start like that. Choose one, or type more.</p>`}
    </section>`;
}

export function Customers({ place, go, shop, cart, setCart }) {
  const { customer } = place;
  const open = (id, options) => id === customer || go({ customer: id, replay: null }, options);
  const drawCart = (at) => html`<${Cart} ...${{ customer, at, cart, setCart }} />`;
  return html`
    <${Finder} customer=${customer} open=${open} />
    ${customer ? html`<${Customer} key=${customer} ...${{ place, go, shop, drawCart }} />` : drawCart(null)}`;
}
