// An answer, or any other record of an event, for reading.

import { html } from "../lib/dom.js";
import { asText, percent } from "../lib/format.js";

const MAX_BARS = 5;
const EMPTY = "(An empty answer)";
const CUT_OFF =
  "This answer was cut off at its token limit, max_new_tokens. Raise that under Questions, or in the Graph view.";

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

const hasFields = (data) => isObject(data) && Object.keys(data).length > 0;

/** An answer of a fixed form that ended early has `data`, but it is null. Free text is still of use when cut. */
const isIncomplete = ({ data, finish_reason }) => finish_reason === "length" && data === null;

const pairs = (data) => Object.entries(data).map(([key, value]) => [key, asText(value)]);

/** In one line. */
export function summarize(record) {
  if (!isObject(record)) return asText(record);
  if (hasFields(record.data)) return pairs(record.data).map((pair) => pair.join(": ")).join(", ");
  const text = asText(record.text ?? record.data ?? record).trim();
  if (isIncomplete(record)) return `Cut off: ${text}`;
  if (!text) return EMPTY;
  const chance = record.probabilities?.[text];
  return typeof chance === "number" ? `${text} (${percent(chance)})` : text;
}

function renderChances(probabilities) {
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const rows = likeliest.slice(0, MAX_BARS).map(([choice, chance]) => {
    const bar = html("span");
    bar.style.width = percent(chance);
    const track = html("span", { class: "track" }, bar);
    return html("li", {}, html("span", { class: "clip" }, choice), track, html("span", {}, percent(chance)));
  });
  return html("ul", { class: "chances" }, rows);
}

/** A field's value, with its probability if it has one. */
function withChance(value, shares) {
  const chance = isObject(shares) ? shares[value] : undefined;
  return typeof chance === "number" ? `${value} (${percent(chance)})` : value;
}

export function renderAnswer({ text, data, probabilities, finish_reason }) {
  const renderField = ([key, value]) => [html("dt", {}, key), html("dd", {}, withChance(value, probabilities?.[key]))];
  const fields = hasFields(data) && pairs(data).flatMap(renderField);
  const ending = finish_reason === "length" ? "…" : "";
  const said = html("p", { class: "said" }, `${text.trim()}${ending}` || EMPTY);
  const parts = [fields ? html("dl", { class: "fields" }, fields) : said];
  if (isIncomplete({ data, finish_reason })) parts.push(html("p", { class: "notice" }, CUT_OFF));
  if (isObject(probabilities) && !fields) parts.push(renderChances(probabilities));
  return parts;
}
