// The console's frame: its views, the key, and the one poll that notices outages, new orders and new models.

import { call, storedKey, storeKey } from "./api.js";
import { Customers } from "./customers.js";
import { Experiment } from "./experiment.js";
import { linkTo, Revision, useAnswer, usePlace } from "./hooks.js";
import { KeyForm } from "./key.js";
import { Overview } from "./overview.js";
import { Note } from "./parts.js";
import { Products } from "./products.js";
import { Reminders } from "./reminders.js";
import { html, render, useEffect, useState } from "./vendor/htm-preact.js";

const POLL_MS = 3_000;
const VIEWS = new Map([
  ["overview", { title: "Overview", View: Overview }],
  ["reminders", { title: "Reminders", View: Reminders }],
  ["customers", { title: "Customers", View: Customers }],
  ["products", { title: "Products", View: Products }],
  ["experiment", { title: "Experiment", View: Experiment }],
]);

function viewOf(place) {
  if (VIEWS.has(place.view)) return place.view;
  return place.customer ? "customers" : "overview";
}

function Header({ view }) {
  const link = ([name, { title }]) => html`<a href=${linkTo({ view: name })} aria-current=${name === view ? "page" : null}>${title}</a>`;
  return html`
    <header>
      <h1>buyagain</h1>
      <nav aria-label="Sections">${[...VIEWS].map(link)}<a href="docs">API</a></nav>
    </header>`;
}

function Outage({ activity: { data, error } }) {
  if (error) return html`<p id="outage" class="error" role="alert">${error.message} This page will catch up by itself.</p>`;
  if (!data || data.database_up) return null;
  return html`
    <p id="outage" class="error" role="alert">
      The database is down or takes no writes, so what you see may be out of date. This page will catch up by itself.
    </p>`;
}

function App() {
  const [place, go] = usePlace();
  const [keysEntered, setKeysEntered] = useState(0);
  const [cart, setCart] = useState([]); // It lives here, so that nothing but the user empties it.
  const activity = useAnswer(() => call("activity"), [keysEntered], { every: POLL_MS });
  const view = viewOf(place);
  const { title, View } = VIEWS.get(view);
  useEffect(() => {
    document.title = `${title} · buyagain`;
    scrollTo(0, 0);
  }, [view]);

  function enterKey(key) {
    storeKey(key);
    setKeysEntered(keysEntered + 1);
  }
  const shop = activity.data;
  const needsKey = activity.error?.status === 401;
  const revision = [keysEntered, shop?.model_version, shop?.database_up, Boolean(activity.error)].join();
  const keyForm = html`
    <${KeyForm} title="This service needs a key" problem=${storedKey() && "The service refused that key."} enter=${enterKey}>
      A read key is enough.
    <//>`;
  const content = html`
    <${Outage} activity=${activity} />
    <${Revision.Provider} value=${revision}>
      ${shop && html`<${View} ...${{ place, go, shop, cart, setCart, enterKey }} />`}
    <//>
    ${!shop && !activity.error && html`<${Note}>Loading…<//>`}`;
  return html`<${Header} view=${view} /><main>${needsKey ? keyForm : content}</main>`;
}

render(html`<${App} />`, document.getElementById("app"));
