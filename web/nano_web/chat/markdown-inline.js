// Markdown within a line: code, emphasis and links.

import { html } from "../lib/dom.js";

const MAX_DEPTH = 8;

// Spans are bounded, so that a long text of unmatched marks does not take quadratic time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?!`)(?<code>.{0,1000}?[^`])\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /(?<address>\bhttps?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*_])/,
    /(?<stars>\*{1,3})(?<starred>[^\s*](?:.{0,1000}?[^\s*\\])??)\k<stars>(?!\*)/,
    /\b(?<bars>_{1,3})(?<barred>[^\s_](?:.{0,1000}?[^\s_\\])??)\k<bars>\b/,
    /~~(?<struck>\S.{0,1000}?)~~/,
    /(?<newline>\n)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

const INCIDENT = /^#live\/incident\/[\w%.~-]+$/;

const link = (href, content) => html("a", { href, target: "_blank", rel: "noopener noreferrer" }, content);

function emphasis(marks, content) {
  if (marks.length === 3) return html("strong", {}, html("em", {}, content));
  return html(marks.length === 2 ? "strong" : "em", {}, content);
}

function span(match, depth, fromRecords) {
  const { escaped, code, label, target, address, stars, starred, bars, barred, struck } = match.groups;
  if (escaped) return escaped;
  if (code) return html("code", {}, code);
  if (fromRecords && INCIDENT.test(target)) return html("a", { href: target }, renderInline(label, depth));
  // A picture becomes a link too: loading it would tell its host what the model wrote.
  if (target) return /^https?:\/\//i.test(target) ? link(target, renderInline(label || target, depth)) : match[0];
  if (address) return link(address, address);
  if (stars || bars) return emphasis(stars ?? bars, renderInline(starred ?? barred, depth));
  if (struck) return html("del", {}, renderInline(struck, depth));
  return html("br");
}

/** Returns a list of nodes and strings. Only the records may link to an incident, since a model would invent one. */
export function renderInline(text, depth = 0, fromRecords = false) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(end, match.index), span(match, depth + 1, fromRecords));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)].filter(Boolean);
}
