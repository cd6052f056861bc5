// Builds the page's parts. Every string becomes a text node, so a product's name is never markup.

export const byId = (id) => document.getElementById(id);
export const nameOf = (item) => item.name || item.product_id;
export const percent = (chance) => `${(100 * chance).toFixed(chance < 0.1 ? 1 : 0)}%`;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const note = (text) => element("p", { class: "quiet" }, text);
export const tag = (text, kind = "") => element("span", { class: `tag ${kind}` }, text);

export function element(name, attributes = {}, ...children) {
  const svg = name.startsWith("svg:");
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", name.slice(4)) : document.createElement(name);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(attribute, value);
    else if (value !== false) node.setAttribute(attribute, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Where two products in a list share a name, their ids tell them apart.
export function twin(item, items) {
  return items.some((other) => other !== item && nameOf(other) === nameOf(item)) && tag(item.product_id);
}

export function figures(pairs) {
  const cells = pairs.map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value)));
  return element("dl", { class: "figures" }, cells);
}

export function bar(share) {
  return element("meter", { value: share, "aria-hidden": "true" });
}

const latest = new WeakMap();

// Shows what `draw` gives, with a state for loading and one for failure. An answer that was overtaken is dropped.
export async function show(panel, draw) {
  const turn = Symbol();
  latest.set(panel, turn);
  panel.setAttribute("aria-busy", "true");
  if (!panel.hasChildNodes()) panel.append(note("Loading…"));
  let content;
  try {
    content = await draw();
  } catch (error) {
    const again = element("button", { type: "button", click: () => show(panel, draw) }, "Try again");
    content = element("p", { class: "error", role: "alert" }, error.message, " ", again);
  }
  if (latest.get(panel) !== turn) return;
  // The keyboard keeps its place, though the control that it was on is replaced.
  const controls = () => [...panel.querySelectorAll("button")];
  const place = controls().indexOf(document.activeElement);
  panel.replaceChildren(...[content].flat(Infinity).filter(Boolean));
  panel.setAttribute("aria-busy", "false");
  panel.tabIndex = -1;
  if (place >= 0) (controls()[place] ?? controls().at(-1) ?? panel).focus({ preventScroll: true });
}

export function onPause(input, action) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, 120);
  });
}
