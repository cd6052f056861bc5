// The latest experiment's result. The sentences are those of `buyagain experiment report`.

import { call } from "./api.js";
import { useAnswer } from "./hooks.js";
import { Note, Panel, Table } from "./parts.js";
import { html } from "./vendor/htm-preact.js";
import { number, signedPercent } from "./words.js";

const HEADLINES = {
  more: "The recommendations sell more",
  less: "The recommendations sell less",
  unclear: "There is no clear difference",
  running: "The experiment is still running",
};
const METRICS = { revenue: "Revenue", orders: "Orders", reordered_lines: "Products bought again" };
const COLUMNS = ["", "Recommended to", "Held back", "Difference", "Very likely between"];

function Row({ title, cells }) {
  const cell = (text, column) => html`<td data-label=${text ? COLUMNS[column + 1] : null}>${text}</td>`;
  return html`<tr><th scope="row">${title}</th>${cells.map(cell)}</tr>`;
}

function metricRow([metric, result]) {
  const lift = result.lift === null ? "–" : signedPercent(result.lift);
  const interval = result.lift_interval?.map(signedPercent).join(" and ") ?? "–";
  const cells = [number(result.treatment, 2), number(result.control, 2), lift, interval];
  return html`<${Row} title="${METRICS[metric]} per customer" cells=${cells} />`;
}

function Report({ report }) {
  const { treatment, control } = report.groups;
  const sizeRow = (title, field) => html`<${Row} title=${title} cells=${[number(treatment[field]), number(control[field]), "", ""]} />`;
  const metrics = report.is_comparable ? Object.entries(report.metrics).filter(([, result]) => result) : [];
  return html`
    <h2 class="headline">${HEADLINES[report.verdict ?? report.no_verdict_because] ?? "The experiment has no verdict"}</h2>
    <p>${report.conclusion}</p>
    <${Note}>${report.description}<//>
    ${report.warnings.map((warning) => html`<p class="banner">${warning}</p>`)}
    <${Table} label="The two groups" columns=${COLUMNS}>
      ${sizeRow("Customers", "customers")}${sizeRow("Customers who ordered again", "buyers")}${metrics.map(metricRow)}
    <//>
    <${Note}>
      ${report.is_comparable
        ? "The figures allow for what each group bought before. Returns are taken off, and postage and the like are left out."
        : "Too few customers have ordered during the experiment to compare the groups."}
    <//>`;
}

function NoExperiment() {
  return html`
    <h2 class="headline">No experiment has been run</h2>
    <p>
      An experiment shows whether the recommendations sell more. For some weeks it holds them back from a random share of
      ${" "}the customers, and then compares what the two groups bought.
    </p>
    <p><code>buyagain experiment start --dry-run</code> says whether this shop is large enough for one.</p>`;
}

async function loadReport() {
  try {
    return await call("experiment");
  } catch (error) {
    if (error.status === 404) return false;
    throw error;
  }
}

export function Experiment() {
  return html`
    <section class="card" aria-label="Experiment">
      <${Panel} id="experiment" answer=${useAnswer(loadReport, [])} waiting="Adding up the orders. In a large shop this takes a few minutes…">
        ${(report) => (report ? html`<${Report} report=${report} />` : html`<${NoExperiment} />`)}
      <//>
    </section>`;
}
