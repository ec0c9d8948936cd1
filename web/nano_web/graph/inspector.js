// Shows one node's figures, and lets its parameters be edited.

import { html, KeyedList, setText } from "../lib/dom.js";
import { EditForm, Field, parseJson } from "../lib/edit-form.js";
import { rate } from "../lib/format.js";

const TONES = { active: "good", busy: "good", failing: "bad" };
const HINTS = { string: "Text", number: "A number", boolean: "true or false", object: "JSON", unset: "Text or JSON" };

/** Edits one parameter. The protocol gives no types, so its last value decides how the text is read. */
class ParameterField extends Field {
  #kind = "unset";

  constructor(name) {
    super(name, html("textarea", { rows: 1, class: "code", spellcheck: "false", placeholder: "Not set" }));
    this.name = name;
    this.control.addEventListener("input", () => this.#fit());
    this.control.addEventListener("keydown", (event) => {
      const isOneLine = this.#kind === "number" || this.#kind === "boolean";
      if (event.key !== "Enter" || event.ctrlKey || event.metaKey || !isOneLine) return;
      event.preventDefault();
      this.control.form.requestSubmit();
    });
  }

  followValue(value) {
    if (value !== null) this.#kind = typeof value;
    this.follow(value === null ? "" : typeof value === "string" ? value : JSON.stringify(value, null, 2));
    setText(this.hint, HINTS[this.#kind]);
    this.#fit();
  }

  get value() {
    if (!this.text.trim()) return null;
    if (this.#kind === "string") return this.text;
    if (this.#kind === "number" && Number.isFinite(Number(this.text))) return Number(this.text);
    try {
      return parseJson(this.name, this.text);
    } catch (error) {
      // What is not meant as JSON goes as text: a list of prompts may become one, and a size may become "2GB".
      if (/^\s*[[{]/.test(this.text) && this.#kind === "object") throw error;
      return this.text;
    }
  }

  #fit() {
    const rows = this.text.split("\n").reduce((sum, line) => sum + Math.ceil((line.length || 1) / 36), 0);
    this.control.rows = Math.min(rows, 10);
  }
}

export class Inspector extends EditForm {
  #type = html("p", { class: "muted" });
  #state = html("span");
  #figures = { Rate: html("dd"), Errors: html("dd"), Waiting: html("dd"), Dropped: html("dd") };
  #problem = html("p", { class: "notice" });
  #none = html("p", { class: "hint" }, "This node has no parameters that can change while it runs.");
  #list = new KeyedList(html("div", { class: "stack parameters" }), (name) => new ParameterField(name));

  constructor(connection, name) {
    super(connection, name, `Parameters of ${name}`);
    const title = html("div", { class: "grow" }, html("h2", {}, name), this.#type);
    const figures = Object.entries(this.#figures).map(([label, dd]) => html("div", {}, html("dt", {}, label), dd));
    const header = html("header", { class: "row" }, title, this.#state);
    this.element.append(header, html("dl", { class: "figures" }, figures));
    this.element.append(this.#problem, this.#none, this.#list.parent, this.actions);
  }

  get fields() {
    return [...this.#list.parts.values()];
  }

  show(node, incoming) {
    const total = (key) => incoming.reduce((sum, edge) => sum + edge[key], 0).toLocaleString("en");
    setText(this.#type, node.type);
    setText(this.#state, node.state);
    this.#state.className = `badge ${TONES[node.state] ?? ""}`;
    setText(this.#figures.Rate, rate(node.rate));
    setText(this.#figures.Errors, node.errors.toLocaleString("en"));
    setText(this.#figures.Waiting, total("waiting"));
    setText(this.#figures.Dropped, total("dropped"));
    setText(this.#problem, [node.problem ?? [], node.warnings].flat().join(" "));
    this.update(node.parameters);
  }

  follow(parameters) {
    this.#list.setKeys(Object.keys(parameters));
    for (const field of this.fields) field.followValue(parameters[field.name]);
    this.#none.hidden = this.fields.length > 0;
    this.actions.hidden = this.#list.parent.hidden = this.fields.length === 0;
  }

  changes() {
    return Object.fromEntries(this.fields.filter((field) => field.isEdited).map((field) => [field.name, field.value]));
  }
}
