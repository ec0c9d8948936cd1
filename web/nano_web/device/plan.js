// The memory plans of the whole process and of each model, each as one bar and a table.

import { html } from "../lib/dom.js";
import { bytes, count, percent } from "../lib/format.js";

const LABELS = new Map([["kv_cache", "KV cache"]]);

const labelOf = (key) => LABELS.get(key) ?? key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");

export function renderProcessPlan(items) {
  return renderParts("Memory plan", "The most that each part of this server may take", Object.entries(items));
}

export function renderModelPlan({ name, context, items }) {
  const own = Object.entries(items).filter(([key]) => key !== "total" && key !== "rest_of_process");
  const parts = own.map(([key, size]) => [labelOf(key), size]);
  return renderParts(`Memory of ${name}`, `${count(context, "token")} of context`, parts);
}

function renderParts(title, note, allParts) {
  const parts = allParts.filter(([, size]) => size > 0);
  const total = parts.reduce((sum, [, size]) => sum + size, 0);
  const row = (label, size, className) => {
    const cells = [html("td", {}, bytes(size)), html("td", { class: "muted" }, percent(size / total))];
    return html("tr", { class: className }, html("th", { scope: "row" }, label), cells);
  };
  const segments = parts.map(([label, size], index) => {
    const segment = html("span", { class: `series-${index % 6}`, title: label });
    segment.style.flexGrow = size;
    return segment;
  });
  const rows = parts.map(([label, size], index) => row(label, size, `series-${index % 6}`));
  const subject = html("p", { class: "muted" }, note);
  return html(
    "section",
    { class: "card stack plan", "aria-label": title },
    html("header", {}, html("h2", {}, title), subject),
    html("div", { class: "parts", "aria-hidden": "true" }, segments),
    html("table", {}, html("tbody", {}, rows), html("tfoot", {}, row("Total", total, null))),
  );
}
