// Markdown's blocks, as DOM nodes. HTML in the text stays text, and an unfinished block shows as far as it has got.

import { html } from "../lib/dom.js";
import { renderInline } from "./markdown-inline.js";

const MAX_DEPTH = 12;
const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;

const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, most) => line.slice(Math.min(most, indentOf(line)));

/** The index of the first line from `start` on that fails the test. */
function skipWhile(lines, start, test) {
  let end = start;
  while (end < lines.length && test(lines[end], end)) end++;
  return end;
}

// Each reader takes the lines and the index of its block's first, and returns its element and the index after it.

function readCode(lines, start) {
  const [, indent, fence] = FENCE.exec(lines[start]);
  const end = skipWhile(lines, start + 1, (line) => !(line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim())));
  const code = lines.slice(start + 1, end).map((line) => dedent(line, indent.length));
  return [html("pre", { tabindex: 0 }, html("code", {}, code.join("\n"))), end + 1];
}

function readHeading(lines, start) {
  const [, marks, text] = HEADING.exec(lines[start]);
  // The page has the only h1.
  return [html(`h${Math.min(marks.length + 1, 6)}`, {}, renderInline(text)), start + 1];
}

function readQuote(lines, start, depth) {
  const end = skipWhile(lines, start, (line) => QUOTE.test(line));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [html("blockquote", {}, readBlocks(inner, depth + 1)), end];
}

function readList(lines, start, depth) {
  const [, indent, first] = ITEM.exec(lines[start]);
  const list = first ? html("ol", { start: first }) : html("ul");
  let at = start;
  for (let item; at < lines.length && (item = ITEM.exec(lines[at])) && !item[2] === !first; ) {
    // Models indent by two, three or four, so any line that is indented further belongs to the item.
    const end = skipWhile(lines, at + 1, (line) => !line.trim() || indentOf(line) > indent.length + 1);
    const rest = lines.slice(at + 1, end).map((line) => dedent(line, item[0].length));
    list.append(html("li", {}, readBlocks([lines[at].slice(item[0].length), ...rest], depth + 1)));
    at = end;
  }
  return [list, at];
}

function cells(line) {
  const inner = line.trim().replace(/^\||\|$/g, "");
  return inner.replaceAll("\\|", "\0").split("|").map((cell) => cell.replaceAll("\0", "|").trim());
}

const isTable = (line, next = "") =>
  line.includes("|") && next.includes("|") && cells(next).every((cell) => /^:?-+:?$/.test(cell));

function readTable(lines, start) {
  const sides = cells(lines[start + 1]).map((cell) => cell.endsWith(":") && (cell[0] === ":" ? "center" : "right"));
  const row = (tag, line) => {
    const texts = cells(line);
    return html("tr", {}, sides.map((side, column) => html(tag, { class: side }, renderInline(texts[column] ?? ""))));
  };
  const end = skipWhile(lines, start + 2, (line) => line.includes("|"));
  const body = html("tbody", {}, lines.slice(start + 2, end).map((line) => row("td", line)));
  const table = html("table", {}, html("thead", {}, row("th", lines[start])), body);
  return [html("div", { class: "table", tabindex: 0 }, table), end];
}

function readParagraph(lines, start) {
  const end = skipWhile(lines, start + 1, (line, at) => line.trim() && !readerFor(lines, at));
  return [html("p", {}, renderInline(lines.slice(start, end).join("\n").trim())), end];
}

function readerFor(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return readCode;
  if (HEADING.test(line)) return readHeading;
  if (RULE.test(line)) return () => [html("hr"), at + 1];
  if (QUOTE.test(line)) return readQuote;
  if (ITEM.test(line)) return readList;
  return isTable(line, lines[at + 1]) ? readTable : null;
}

function readBlocks(lines, depth) {
  if (depth > MAX_DEPTH) return [html("p", {}, lines.join("\n"))];
  const blocks = [];
  for (let at = 0; (at = skipWhile(lines, at, (line) => !line.trim())) < lines.length; ) {
    const [block, end] = (readerFor(lines, at) ?? readParagraph)(lines, at, depth);
    blocks.push(block);
    at = end;
  }
  return blocks;
}

/** An answer from the records has only paragraphs, and lists with one line to an item. */
export function renderRecords(text) {
  const inline = (tag, line) => html(tag, {}, renderInline(line, 0, true));
  const list = (block) => html("ul", {}, block.split("\n").map((line) => inline("li", line.replace(ITEM, ""))));
  const blocks = text.split("\n\n").map((block) => (ITEM.test(block) ? list(block) : inline("p", block)));
  return html("div", { class: "markdown" }, blocks);
}

export const renderMarkdown = (text) => html("div", { class: "markdown" }, readBlocks(text.split(/\r?\n/), 0));
