// <buyagain-shelf>: a customer's usual products, with buttons that put them in the shop's cart. See docs/storefront.md.
(() => {
  "use strict";

  const TAG = "buyagain-shelf";
  if (customElements.get(TAG)) return;

  // A module has no currentScript.
  const SCRIPT = document.currentScript ?? document.querySelector('script[src*="/shelf.js"]');
  const DEFAULT_LIMIT = 12;
  const DEFAULT_FORGOTTEN_LIMIT = 4;
  const DEFAULT_TIMEOUT_MS = 3000;
  const CART_TIMEOUT_MS = 15_000;
  const CART_SETTLE_MS = 150; // One change of a cart often shows as several requests and events.
  const MAX_SUGGESTIONS = 100;
  const MAX_ID_LENGTH = 200;
  const TOKEN = /^\s*(?:\{.*?"token":\s*")?([\w-]+\.([\w-]+)\.[\w-]+)/s; // It is bare, or {"token": "..."}.
  const LABELS = {
    add: "Add",
    "add-all": "Add all",
    adding: "Adding…",
    added: "In cart",
    failed: "This could not be added.",
    quantity: "Qty",
    substitute: "In place of your usual",
  };

  // The shelf has no shadow root, so that the theme's rules reach it. Those in :where() give way to any of them.
  const STYLES = `
    ${TAG}:not([hidden]) { display: block; min-width: 0; }
    ${TAG}:not([state="shown"]) { display: none; }
    ${TAG} .buyagain-top { display: flex; flex-wrap: wrap; gap: .5em 1em; align-items: center;
      justify-content: space-between; margin-bottom: .75em; }
    ${TAG} .buyagain-heading { margin: 0; }
    ${TAG} .buyagain-items { position: relative; display: flex; gap: var(--buyagain-gap, 1em); overflow-x: auto;
      padding: 4px 4px .75em; margin-inline-start: -4px; scroll-padding: 4px; contain: inline-size; }
    ${TAG} .buyagain-item { display: flex; flex: 0 0 var(--buyagain-width, min(10em, 38vw)); flex-direction: column;
      gap: .35em; min-width: 0; overflow-wrap: anywhere; }
    ${TAG} .buyagain-product { display: grid; gap: .5em; color: inherit; text-decoration: none; }
    ${TAG} a.buyagain-product:hover { text-decoration: underline; }
    ${TAG} .buyagain-picture { display: block; width: 100%; height: auto; aspect-ratio: 1; object-fit: contain;
      border-radius: var(--buyagain-radius, .4em); background: #8881; }
    ${TAG} .buyagain-name { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 5;
      overflow: hidden; line-height: 1.3; }
    ${TAG} .buyagain-facts { display: flex; flex-wrap: wrap; gap: 0 .5em; justify-content: space-between;
      margin-top: auto; }
    ${TAG} .buyagain-price { font-weight: bold; }
    ${TAG} .buyagain-note, ${TAG} .buyagain-error { font-size: .875em; line-height: 1.3; }
    ${TAG} .buyagain-error { padding-inline-start: .5em; border-inline-start: 3px solid var(--buyagain-error, #d33); }
    ${TAG} .buyagain-add { width: 100%; min-width: 0; margin: 0; }
    ${TAG} [aria-disabled="true"] { opacity: .6; cursor: default; }
    ${TAG} .buyagain-status { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
    :where(${TAG} button) { min-height: 44px; padding: 0 1em; border: 1px solid; background: none; color: inherit;
      border-radius: var(--buyagain-radius, .4em); font: inherit; cursor: pointer; }`;

  // Helpers

  /** The cart has said no, in words that are meant for the shopper. */
  class Refusal extends Error {}

  /** Every child that is a string becomes a text node, so a product's name is never markup. */
  function element(name, attributes, ...children) {
    const node = document.createElement(name);
    for (const [attribute, value] of Object.entries(attributes)) node.setAttribute(attribute, value);
    node.append(...children.filter(Boolean));
    return node;
  }

  /** Returns an http(s) address or a path on this site as a URL, and otherwise null. `//host` is no such path. */
  function safeUrl(text) {
    try {
      const url = new URL(text, location.href);
      return /^https?:\/\//i.test(text) || (text.startsWith("/") && url.origin === location.origin) ? url : null;
    } catch {
      return null;
    }
  }

  function withQuery(address, query) {
    const url = new URL(address, location.href);
    for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
    return url;
  }

  /** A GET or, with a body, a POST of JSON. */
  function send(url, { body, headers, timeout = CART_TIMEOUT_MS } = {}) {
    return fetch(url, {
      method: body ? "POST" : "GET",
      headers: { Accept: "application/json", ...(body && { "Content-Type": "application/json" }), ...headers },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeout),
    });
  }

  async function jsonOf(response) {
    if (response.ok) return response.json();
    const problem = await response.json().catch(() => null);
    throw new Error(`${new URL(response.url).host} answered ${response.status} ${problem?.error?.message ?? ""}`);
  }

  const onlyOne = (list) => (list.length === 1 ? list[0] : undefined);
  const wholeNumber = (quantity) => Math.max(1, Math.round(quantity));
  const isSame = (line, item) =>
    line.cart_id && item.cart_id ? line.cart_id === item.cart_id : line.product_id === item.product_id;

  /** Calls back after each request of the page's own to such an address. This needs no help from the theme. */
  function onRequest(pattern, callback, signal) {
    const observer = new PerformanceObserver((list) => {
      if (list.getEntries().some((entry) => pattern.test(entry.name.replaceAll("%2F", "/")))) callback();
    });
    observer.observe({ type: "resource" });
    signal.addEventListener("abort", () => observer.disconnect());
  }

  // Carts. Each has `add`, and may have `contents`, `round`, `link`, `watch` and `afterAdding`.

  class ShopifyCart {
    round = wholeNumber;

    #url = (path) => (window.Shopify?.routes?.root ?? "/") + path;
    #get = async (path, query = {}) => jsonOf(await send(withQuery(this.#url(path), query)));

    /** A bare path would take the shopper out of the language and market that they have chosen. */
    link = (address) => (address?.startsWith("/products/") ? this.#url(address.slice(1)) : address);

    async contents() {
      const { items } = await this.#get("cart.js");
      // Shopify lists the newest line first. Its export knows a product by its SKU, or else by its title.
      return items.reverse().map((line) => ({ product_id: line.sku || line.title, cart_id: String(line.variant_id) }));
    }

    async add(item) {
      item.cart_id ??= await this.#findVariant(item);
      const body = { items: [{ id: Number(item.cart_id), quantity: item.quantity }] };
      const response = await send(this.#url("cart/add.js"), { body });
      const { description, message } = await response.json(); // A firewall's page may have status 200, and fails here.
      if (!response.ok) throw new Refusal([description, message].find((text) => typeof text === "string"));
    }

    /** Takes a variant only where it is certain, since the wrong size is worse than none. */
    async #findVariant({ product_id: id, url: address }) {
      const url = safeUrl(address);
      const handle = url?.pathname.match(/\/products\/([^/]+)\/?$/)?.[1];
      const handles = handle ? [handle] : await this.#search(id);
      const products = await Promise.all(handles.map((one) => this.#get(`products/${one}.js`)));
      const variants = products.flatMap((product) => product.variants);
      const lone = handle && onlyOne(variants);
      const variant =
        onlyOne(variants.filter((one) => [one.sku, one.name, String(one.id)].includes(id))) ??
        variants.find((one) => String(one.id) === url?.searchParams.get("variant")) ??
        (lone?.title === "Default Title" && (!lone.sku || String(products[0].id) === id) && lone);
      if (!variant) throw new Error(`No one variant is ${id}. Give the product a cart_id.`);
      return String(variant.id);
    }

    async #search(text) {
      const query = { q: text, "resources[type]": "product", "resources[options][fields]": "title,variants.sku" };
      const { resources } = await this.#get("search/suggest.json", query);
      return resources.results.products.map((product) => encodeURIComponent(product.handle));
    }

    watch(changed, signal) {
      onRequest(/\/cart\/(add|change|update|clear)\b/, changed, signal);
      // This event comes before the change does.
      const whenDone = (event) => event.promise?.then(changed, changed);
      document.addEventListener("shopify:cart:lines-update", whenDone, { signal });
    }
  }

  class WooCommerceCart {
    round = wholeNumber;
    #root;
    #nonce; // One that is written into the page may be stale, so it is taken from the cart's own answers.

    constructor(restUrl) {
      this.#root = restUrl ?? document.querySelector('link[rel="https://api.w.org/"]')?.href ?? "/wp-json/";
    }

    /** WooCommerce's names and messages are HTML. Nothing in a parsed document runs or loads. */
    static #asText = (html) => new DOMParser().parseFromString(html ?? "", "text/html").body.textContent;

    #url = (path, query = {}) => withQuery(`${this.#root}wc/store/v1/${path}`, query);

    async #callCart(path, body) {
      const response = await send(this.#url(path), { body, headers: body && { Nonce: this.#nonce } });
      this.#nonce = response.headers.get("Nonce") ?? this.#nonce;
      return response;
    }

    async contents() {
      const { items } = await jsonOf(await this.#callCart("cart"));
      return items.map((line) => ({ product_id: line.sku || String(line.id), cart_id: String(line.id) }));
    }

    async add(item) {
      item.cart_id ??= await this.#findProduct(item);
      if (!this.#nonce) await this.contents();
      // Given a variation's id, WooCommerce fills in its attributes.
      const post = () => this.#callCart("cart/add-item", { id: Number(item.cart_id), quantity: item.quantity });
      let response = await post();
      if (response.status === 403) response = await post(); // The nonce had expired, and the refusal held a new one.
      const { message } = await response.json();
      if (!response.ok) throw new Refusal(WooCommerceCart.#asText(message));
    }

    /** A number may be a SKU or a post's id, so as an id it counts only if the name agrees too. */
    async #findProduct({ product_id: id, name }) {
      const bySku = (await jsonOf(await send(this.#url("products", { sku: id })))).filter((one) => one.sku === id);
      let product = onlyOne(bySku);
      if (!bySku.length && /^\d+$/.test(id)) {
        const byId = await jsonOf(await send(this.#url(`products/${id}`)));
        if (WooCommerceCart.#asText(byId.name) === name) product = byId;
      }
      if (!product || product.variations?.length) throw new Error(`No one product is ${id}. Give it a cart_id.`);
      return String(product.id);
    }

    watch(changed, signal) {
      onRequest(/wc\/store\/(v1\/)?(cart\/|batch)|wc-ajax=(add_to|remove_from)_cart/, changed, signal);
      // The classic cart posts to its own page, and tells only jQuery.
      const events = "updated_wc_div wc_cart_emptied";
      window.jQuery?.(document.body).on(events, changed);
      signal.addEventListener("abort", () => window.jQuery?.(document.body).off(events, changed));
    }

    /** Has the cart's blocks, the classic mini-cart and the classic cart page show what was added. */
    afterAdding() {
      const detail = { preserveCartData: false };
      document.body.dispatchEvent(new CustomEvent("wc-blocks_added_to_cart", { bubbles: true, detail }));
      window.jQuery?.(document.body).trigger("wc_fragment_refresh").trigger("wc_update_cart");
    }
  }

  /** The page's own `handler`. Its ids may be numbers, and what it throws is meant for the shopper. */
  function ownCart(handler) {
    return {
      add: async (item) => {
        try {
          await handler.add(item);
        } catch (error) {
          throw new Refusal(error?.message);
        }
      },
      contents: handler.contents && (async () => (await handler.contents()).map((id) => ({ product_id: String(id) }))),
    };
  }

  // The service

  /** Calls a route for the signed-in customer. It gives null if nobody is signed in. */
  class Recommendations {
    #shelf;
    #token;

    constructor(shelf) {
      this.#shelf = shelf;
    }

    async get(route, query, body) {
      const timeout = Number(this.#shelf.getAttribute("timeout")) || DEFAULT_TIMEOUT_MS;
      const proxy = this.#shelf.getAttribute("proxy");
      if (proxy) {
        const response = await send(withQuery(`${proxy.replace(/\/$/, "")}/${route}`, query), { body, timeout });
        if (response.status !== 401) return jsonOf(response);
        console.info(`${TAG}: ${await response.text()}`); // A wrong secret would otherwise look like a guest.
        return null;
      }
      const service = this.#shelf.getAttribute("service") ?? new URL(".", SCRIPT.src).href;
      for (let attempt = 1; ; attempt++) {
        const token = (this.#token ??= await this.#fetchToken(timeout));
        if (!token) return null;
        const address = `${service.replace(/\/$/, "")}/users/${encodeURIComponent(token.customer)}/${route}`;
        const headers = { Authorization: `Bearer ${token.text}` };
        const response = await send(withQuery(address, query), { body, headers, timeout });
        // The service says when a token has expired, since the visitor's clock may be wrong.
        if (response.status !== 401 || attempt === 2) return jsonOf(response);
        this.#token = null;
      }
    }

    async #fetchToken(timeout) {
      const address = this.#shelf.getAttribute("token-url");
      if (!address) return null;
      // An address that nobody has asked for before gets past a page cache that ignores Cache-Control.
      const url = withQuery(address, { _: crypto.getRandomValues(new Uint32Array(3)).join("") });
      const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(timeout) });
      if (response.status === 404 || response.status >= 500) throw new Error(`The token-url gave ${response.status}.`);
      // Anything but a token, such as a page for signing in, means that this is a guest.
      const [, text, claims] = (await response.text()).match(TOKEN) ?? [];
      if (!response.ok || !text) return null;
      const bytes = Uint8Array.from(atob(claims.replaceAll("-", "+").replaceAll("_", "/")), (one) => one.charCodeAt(0));
      return { text, customer: JSON.parse(new TextDecoder().decode(bytes)).sub };
    }
  }

  // The element

  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLES);

  class Shelf extends HTMLElement {
    static observedAttributes = ["token-url", "proxy", "service", "cart", "mode", "limit", "top", "category"];

    #handler;
    #cart;
    #recommendations;
    #session; // Aborting it ends everything that was started for the present attributes.
    #isRefreshDue = false;
    #latestTurn = 0; // An answer that a later request has overtaken is dropped.
    #cartTimer;
    #cards = [];
    #lines = []; // What the cart holds.
    #queue = []; // The cards that wait to be added.
    #parts;

    constructor() {
      super();
      if (Object.hasOwn(this, "handler")) {
        // The page set it before this script had loaded, and it would hide the setter.
        this.#handler = this.handler;
        delete this.handler;
      }
    }

    get handler() {
      return this.#handler;
    }

    set handler(handler) {
      this.#handler = handler;
      this.refresh();
    }

    connectedCallback() {
      const root = this.getRootNode();
      if (!root.adoptedStyleSheets.includes(sheet)) root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
      this.refresh();
    }

    disconnectedCallback() {
      this.#session?.abort();
    }

    attributeChangedCallback() {
      this.refresh();
    }

    /** Starts again with a new token, as is needed when someone signs in or out without a new page. */
    refresh() {
      if (this.#isRefreshDue) return;
      this.#isRefreshDue = true;
      queueMicrotask(() => {
        this.#isRefreshDue = false;
        this.#session?.abort();
        if (this.isConnected) this.#start();
      });
    }

    cartChanged = () => {
      clearTimeout(this.#cartTimer);
      this.#cartTimer = setTimeout(() => {
        if (!this.isConnected || this.#queue.length) return; // The last add calls this again.
        if (this.#isForgotten || this.getAttribute("state") === "loading") this.#load();
        else this.#markWhatIsInCart();
      }, CART_SETTLE_MS);
    };

    get #isForgotten() {
      return this.getAttribute("mode") === "forgotten";
    }

    #start() {
      const { signal } = (this.#session = new AbortController());
      this.#recommendations = new Recommendations(this);
      this.#cart = this.#chooseCart();
      this.#cart?.watch?.(this.cartChanged, signal);
      // The back button may bring this page back after the cart has changed, or the customer has signed out.
      addEventListener("pageshow", (event) => event.persisted && this.refresh(), { signal });
      this.#lines = [];
      this.#clear("loading");
      this.#load();
    }

    #chooseCart() {
      if (this.#handler) return ownCart(this.#handler);
      const platform = this.getAttribute("cart") ?? (this.hasAttribute("proxy") ? "shopify" : null);
      if (platform === "shopify") return new ShopifyCart();
      return platform === "woocommerce" ? new WooCommerceCart(this.getAttribute("rest-url")) : null;
    }

    async #load() {
      const turn = ++this.#latestTurn;
      let answer = null;
      let state;
      try {
        answer = await (this.#isForgotten ? this.#askWhatIsForgotten() : this.#askForBasket());
        state = !answer ? "signed-out" : answer.items.length ? "shown" : "empty";
      } catch (error) {
        console.warn(`${TAG}: ${error.message}`);
        [answer, state] = [null, "failed"];
      }
      if (turn !== this.#latestTurn || this.#queue.length) return;
      if (state === "shown") this.#show(answer.items);
      else this.#clear(state);
      const group = answer?.group ?? null;
      if (group) this.setAttribute("group", group);
      else this.removeAttribute("group");
      this.#emit("loaded", { state, items: answer?.items ?? [], group });
      if (state === "shown" && !this.#isForgotten) this.#markWhatIsInCart();
    }

    #askForBasket() {
      const [top, category] = [this.getAttribute("top"), this.getAttribute("category")];
      const limit = this.getAttribute("limit") ?? top ?? DEFAULT_LIMIT;
      return this.#recommendations.get("next-basket", { limit, top, category });
    }

    async #askWhatIsForgotten() {
      const lines = (await this.#cart?.contents?.()) ?? [];
      if (!lines.length) return { items: [] };
      const cart = lines.map((line) => ({ ...line, product_id: line.product_id.slice(0, MAX_ID_LENGTH) }));
      const query = { checkout: true, limit: MAX_SUGGESTIONS, category: this.getAttribute("category") };
      const answer = await this.#recommendations.get("cart/next", query, { items: cart });
      if (!answer) return null;
      this.#lines = lines;
      // Nobody has forgotten what they have never bought.
      const forgotten = answer.items.filter((item) => !item.new && !lines.some((line) => isSame(line, item)));
      return { ...answer, items: forgotten.slice(0, Number(this.getAttribute("limit")) || DEFAULT_FORGOTTEN_LIMIT) };
    }

    async #markWhatIsInCart() {
      if (!this.#cards.length || !this.#cart?.contents) return;
      const turn = ++this.#latestTurn;
      const lines = await this.#cart.contents().catch((error) => console.warn(`${TAG}: ${error.message}`));
      if (!lines || turn !== this.#latestTurn) return;
      this.#lines = lines;
      this.#update();
    }

    // Adding

    #isInCart = (card) => this.#lines.some((line) => isSame(line, card.item));
    #canAdd = (card) => !this.#isInCart(card) && !this.#queue.includes(card);

    /** One at a time, so that a product that is sold out does not stop the others, and each failure has its place. */
    async #add(cards) {
      const isUnderWay = this.#queue.length > 0;
      this.#queue.push(...cards.filter(this.#canAdd));
      this.#update();
      if (isUnderWay || !this.#queue.length) return;
      this.#latestTurn++; // A cart that was read before this is out of date.
      const cart = this.#cart;
      const [added, failed] = [[], []];
      while (this.#queue.length) {
        const [card] = this.#queue;
        card.error?.remove();
        try {
          await cart.add(card.item);
          this.#lines.push(card.item);
          added.push(card);
        } catch (error) {
          if (!(error instanceof Refusal)) console.warn(`${TAG}: ${error.message}`);
          const message = (error instanceof Refusal && error.message) || this.#label("failed");
          card.error = element("div", { class: "buyagain-error" }, message);
          card.facts.before(card.error);
          failed.push(card);
        }
        this.#queue.shift();
        this.#update();
      }
      this.#reportAdding(added, failed);
      if (added.length) cart.afterAdding?.();
      this.#emit("added", { items: added.map((card) => card.item), failed: failed.map((card) => card.item) });
      if (this.hasAttribute("reload") && !failed.length) location.reload();
      else this.cartChanged();
    }

    #reportAdding(added, failed) {
      const successes = added.length ? [`${this.#label("added")}: ${added.map((card) => card.name).join(", ")}.`] : [];
      const failures = failed.map((card) => `${card.name}: ${card.error.textContent}`);
      this.#parts?.status.replaceChildren([...successes, ...failures].join(" "));
      failed[0]?.node.scrollIntoView({ block: "nearest", inline: "nearest" });
    }

    // Drawing

    #label = (name) => this.getAttribute(`label-${name}`) ?? LABELS[name];

    #emit(name, detail) {
      this.dispatchEvent(new CustomEvent(`buyagain:${name}`, { bubbles: true, composed: true, detail }));
    }

    #clear(state) {
      this.#cards = [];
      this.#parts = null;
      this.replaceChildren();
      this.setAttribute("state", state);
    }

    /** A product that stays keeps its card and any error on it, and the keyboard keeps its place. */
    #show(items) {
      this.#parts ??= this.#drawFrame();
      const focused = document.activeElement;
      const place = this.#cards.findIndex((card) => card.node.contains(focused));
      const hasPictures = items.some((item) => safeUrl(item.image_url));
      const cardOf = (item) => this.#cards.find((card) => card.item.product_id === item.product_id);
      this.#cards = items.map((item) => cardOf(item) ?? this.#drawCard(item, hasPictures));
      this.#parts.list.replaceChildren(...this.#cards.map((card) => card.node));
      this.#update();
      this.setAttribute("state", "shown");
      if (place < 0) return;
      const target = focused.isConnected ? focused : (this.#cards[place] ?? this.#cards.at(-1)).button;
      target?.focus({ preventScroll: true });
    }

    #drawFrame() {
      const title = this.getAttribute("heading") ?? (this.#isForgotten ? "Forgot something?" : "Buy again");
      const heading = element("h2", { class: "buyagain-heading" }, title);
      const addAll = this.#drawButton("buyagain-add-all", () => this.#add(this.#cards));
      // Themes give `ul` and `li` bullets and margins.
      const list = element("div", { class: "buyagain-items", role: "list" });
      const status = element("div", { class: "buyagain-status", role: "status" }, " ");
      const top = element("div", { class: "buyagain-top" }, heading, addAll);
      addAll?.append(this.#label("add-all"));
      this.replaceChildren(element("div", { role: "region", "aria-label": title }, top, list, status));
      return { addAll, list, status };
    }

    #drawButton(className, onClick) {
      if (!this.#cart) return null;
      const classes = `${className} ${this.getAttribute("button-class") ?? ""}`;
      const button = element("button", { type: "button", class: classes });
      button.addEventListener("click", onClick);
      return button;
    }

    #drawCard(answered, hasPictures) {
      const round = this.#cart?.round ?? (this.hasAttribute("whole") ? wholeNumber : Number);
      const item = { ...answered, quantity: round(answered.quantity ?? 1) };
      const name = item.name || item.product_id;
      const url = safeUrl(this.#cart?.link?.(item.url) ?? item.url);
      const product = element(
        url ? "a" : "div",
        { class: "buyagain-product", title: name, ...(url && { href: url }) },
        hasPictures && this.#drawPicture(safeUrl(item.image_url)),
        element("span", { class: "buyagain-name" }, name),
      );
      const note = item.substitute_for && element("div", { class: "buyagain-note" }, this.#label("substitute"));
      const price = this.#formatPrice(item.price);
      const facts = element(
        "div",
        { class: "buyagain-facts" },
        price && element("span", { class: "buyagain-price" }, price),
        element("span", { class: "buyagain-quantity" }, `${this.#label("quantity")} ${this.#format(item.quantity)}`),
      );
      const button = this.#drawButton("buyagain-add", () => this.#add([card]));
      const node = element("div", { class: "buyagain-item", role: "listitem" }, product, note, facts, button);
      const card = { item, name, node, facts, button };
      return card;
    }

    #drawPicture(url) {
      // The space keeps it from themes that hide every empty element.
      const blank = element("span", { class: "buyagain-picture" }, " ");
      if (!url) return blank;
      const picture = element("img", { class: "buyagain-picture", alt: "", loading: "lazy", src: url });
      picture.addEventListener("error", () => picture.replaceWith(blank));
      return picture;
    }

    /** A button that is `disabled` would lose the keyboard's focus. */
    #update() {
      if (!this.#parts?.addAll) return;
      for (const card of this.#cards) {
        const label = this.#label(this.#queue.includes(card) ? "adding" : this.#isInCart(card) ? "added" : "add");
        card.button.textContent = label;
        card.button.setAttribute("aria-label", `${label}: ${card.name}`);
        card.button.setAttribute("aria-disabled", !this.#canAdd(card));
      }
      this.#parts.addAll.setAttribute("aria-disabled", !this.#cards.some(this.#canAdd));
    }

    #formatPrice(price) {
      // Prices are in the shop's own currency. Shopify converts them by rules that the page does not know.
      const isConverted = Number(window.Shopify?.currency?.rate ?? 1) !== 1;
      if (typeof price !== "number" || isConverted) return null;
      const platformCurrency = window.Shopify?.currency?.active ?? window.wcSettings?.currency?.code;
      const currency = this.getAttribute("currency") ?? platformCurrency ?? "";
      const isKnown = /^[a-z]{3}$/i.test(currency);
      return this.#format(price, isKnown ? { style: "currency", currency } : { minimumFractionDigits: 2 });
    }

    #format(number, options = {}) {
      const locale = this.closest("[lang]")?.lang.replaceAll("_", "-") || undefined;
      try {
        return number.toLocaleString(locale, options);
      } catch {
        return number.toLocaleString(undefined, options); // The page's `lang` is no language.
      }
    }
  }

  customElements.define(TAG, Shelf);
})();
