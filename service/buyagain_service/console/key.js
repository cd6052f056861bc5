// Asks for an API key.

import { Note } from "./parts.js";
import { html, useLayoutEffect, useRef } from "./vendor/htm-preact.js";

export function KeyForm({ title, problem, enter, children }) {
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  function submit(event) {
    event.preventDefault();
    enter(input.current.value.trim());
    input.current.value = "";
  }
  return html`
    <form id="key-form" class="card" onSubmit=${submit}>
      <h2>${title}</h2>
      <${Note}>${children} It stays in this tab, and goes only to this service.<//>
      <div class="row">
        <input id="key" ref=${input} type="password" aria-label="API key" autocomplete="off" required
               pattern="[ -~]+" title="A key holds only printable ASCII characters." />
        <button class="primary">Use key</button>
      </div>
      ${problem && html`<p id="key-error" class="error" role="alert">${problem}</p>`}
    </form>`;
}
