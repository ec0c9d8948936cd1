// Edits what one node asks about each frame, and the form that its answers must take.

import { html, setText } from "../lib/dom.js";
import { EditForm, Field, parseJson } from "../lib/edit-form.js";
import { asText, count } from "../lib/format.js";
import { readEntries, writeEntries } from "./entries.js";
import "./panels.js";

const FORMATS = { text: "Free text", choices: "One of a list", schema: "JSON, by a schema", regex: "A pattern" };
const CONSTRAINTS = ["choices", "schema", "regex"];
const SCHEMA_EXAMPLE =
  '{"type": "object", "properties": {"door_open": {"type": "boolean"}}, "required": ["door_open"]}';
const ONE_EACH = "One on each line. A line that starts with two spaces continues the one above.";
const UNDONE = "What you applied no longer holds: the server has restarted without it, or somebody has changed it.";

const promptsOf = ({ prompts }) => [prompts ?? []].flat();
const choicesOf = ({ choices }) => (choices ?? []).map((choice) => asText(choice));

/** Returns the text of each field, in their order. */
function textsOf(parameters) {
  const { schema, regex, max_new_tokens } = parameters;
  return [
    writeEntries(promptsOf(parameters)),
    CONSTRAINTS.find((name) => parameters[name] != null) ?? "text",
    writeEntries(choicesOf(parameters)),
    schema == null ? "" : JSON.stringify(schema, null, 2),
    regex ?? "",
    String(max_new_tokens ?? ""),
  ];
}

/** The server checks the rest. It would take null for no schema at all, and an empty one for any JSON. */
function readSchema(text) {
  const schema = parseJson("The schema", text);
  const isObject = typeof schema === "object" && schema !== null && !Array.isArray(schema);
  const saysNothing = (key) => key === "type" || (key === "properties" && !Object.keys(schema[key] ?? {}).length);
  if (!isObject || ((schema.type ?? "object") === "object" && Object.keys(schema).every(saysNothing))) {
    throw new Error(`The schema must be a JSON object that says what an answer holds, such as ${SCHEMA_EXAMPLE}`);
  }
  return schema;
}

function readLimit(text) {
  if (!/^[1-9]\d{0,8}$/.test(text.trim())) throw new Error("The token limit must be a whole number above 0.");
  return Number(text);
}

export class QuestionsForm extends EditForm {
  #prompts = new Field("Prompts", html("textarea", { rows: 4 }));
  #format = new Field(
    "Answer format",
    html("select", {}, Object.entries(FORMATS).map(([value, label]) => html("option", { value }, label))),
  );
  #constraints = {
    choices: new Field("Choices", html("textarea", { rows: 4, placeholder: "yes\nno" }), ONE_EACH),
    schema: new Field("Schema", html("textarea", { rows: 8, class: "code", placeholder: SCHEMA_EXAMPLE })),
    regex: new Field("Regular expression", html("input", { class: "code", placeholder: "[0-9]+" })),
  };
  #limit = new Field("Token limit", html("input", { inputmode: "numeric" }), "A longer answer is cut off.");
  fields = [this.#prompts, this.#format, ...Object.values(this.#constraints), this.#limit];
  #warnings = html("p", { class: "notice warn warnings", role: "status" });
  #undone = html("div", { class: "notice warn", hidden: true }, html("p", {}, UNDONE));
  #parameters = {};
  /** The fields' texts as they were last applied from this page, or null. */
  #applied = null;

  constructor(connection, node) {
    super(connection, node, `Questions of ${node}`);
    this.#format.control.value = ""; // a field that is not empty before its first value would count as edited
    this.#constraints.schema.control.spellcheck = this.#constraints.regex.control.spellcheck = false;
    const title = html("h2", { class: "grow" }, "Questions");
    const header = html("header", { class: "row" }, title, html("span", { class: "badge clip" }, node));
    this.#undone.append(html("button", { class: "button", type: "button", click: () => this.#restore() }, "Restore"));
    const fields = this.fields.map((field) => field.element);
    this.element.append(header, ...fields, this.#warnings, this.#undone, this.actions);
    connection.on("graph", ({ nodes }) => {
      setText(this.#warnings, nodes.find(({ name }) => name === node)?.warnings.join(" ") ?? "");
    });
    this.showState();
  }

  /** Takes the server's answer to Apply. */
  follow(parameters) {
    this.#applied = textsOf(parameters);
    this.#show(parameters);
  }

  /** Takes the parameters that the server keeps pushing. */
  update(parameters) {
    this.#show(parameters);
    this.showState();
  }

  #show(parameters) {
    const texts = textsOf(parameters);
    this.#parameters = parameters;
    this.fields.forEach((field, place) => field.follow(texts[place]));
    this.#undone.hidden = !this.#applied?.some((text, place) => text !== texts[place]);
    if (!this.#undone.hidden) setText(this.actions.querySelector("[role=status]"), ""); // It said "Applied".
  }

  /** Puts what was applied back into the fields, as an edit. */
  #restore() {
    this.fields.forEach((field, place) => (field.control.value = this.#applied[place]));
    this.#applied = null;
    this.#undone.hidden = true;
    this.#prompts.control.dispatchEvent(new Event("input", { bubbles: true }));
    this.#prompts.control.focus();
  }

  showState() {
    super.showState();
    for (const [name, field] of Object.entries(this.#constraints)) field.element.hidden = name !== this.#format.text;
    const prompts = count(readEntries(this.#prompts.text).length, "prompt");
    setText(this.#prompts.hint, `${prompts} for every frame. ${ONE_EACH}`);
  }

  changes() {
    const changes = {};
    if (this.#prompts.isEdited) changes.prompts = readEntries(this.#prompts.text, promptsOf(this.#parameters));
    if (changes.prompts?.length === 0) throw new Error("Write at least one prompt.");
    if (this.#limit.isEdited) changes.max_new_tokens = readLimit(this.#limit.text);
    const format = this.#format.text;
    const field = this.#constraints[format];
    if (!this.#format.isEdited && !field?.isEdited) return changes;
    // Only one constraint may be set, so the others are cleared in the same request.
    Object.assign(changes, { choices: null, schema: null, regex: null });
    if (field && !field.text.trim()) throw new Error("Fill in the answer format, or choose free text.");
    if (format === "choices") changes.choices = readEntries(field.text, choicesOf(this.#parameters));
    if (format === "schema") changes.schema = readSchema(field.text);
    if (format === "regex") changes.regex = field.text;
    return changes;
  }
}
