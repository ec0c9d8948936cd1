// Adds a rule or edits one. It sends only the keys that were edited, so that other people's changes stay.

import { ConnectionLost } from "../lib/connection.js";
import { confirmDeletion } from "../lib/dialogs.js";
import { html, icon, setAvailable, setText } from "../lib/dom.js";
import { Field } from "../lib/edit-form.js";
import { makeRuleFields } from "./rule-fields.js";

const GONE = "This rule no longer exists. Saving adds it again.";
const UNCERTAIN = "The connection was lost, so the change may not have arrived. What you typed is kept here.";

const mapValues = (entries, change) => Object.fromEntries(entries.map(([key, value]) => [key, change(value)]));

function valueOrNull(field) {
  try {
    return field.value;
  } catch {
    return null; // It is still being typed.
  }
}

export class RuleForm {
  #panel;
  #fields;
  #name = new Field("Name", html("input", { autocomplete: "off", maxlength: 40, placeholder: "visitor" }));
  #chips = html("ul", { class: "row chips", "aria-label": "What is drawn" });
  #warning = html("p", { class: "notice warn", role: "status" });
  #error = html("p", { class: "notice", role: "alert" });
  #save = html("button", { class: "button primary" });
  #delete = html("button", { class: "button quiet", type: "button", click: () => this.#remove() }, "Delete");
  #more;
  #node = { cameras: [] };
  /** The rule as the server has it, or undefined if there is none. */
  #settings;
  #isBusy = false;

  /**
   * `name` is "" for a new rule. `panel` gives the `defaults`, and can `request` a change, `draw` on a camera, take
   * `note` of an edit, and `close` this form.
   */
  constructor(panel, name) {
    this.#panel = panel;
    this.name = name;
    const fields = (this.#fields = makeRuleFields(panel.defaults));
    const elements = (...keys) => keys.map((key) => fields[key].element);
    const drawButton = (kind) => {
      const click = ({ currentTarget }) => this.#drawOnCamera(kind, currentTarget);
      const attributes = { class: "button", type: "button", "aria-label": `Draw a ${kind}`, click };
      return html("button", attributes, icon(kind), kind);
    };
    const drawButtons = html("div", { class: "row draw" }, ["zone", "mask", "line"].map(drawButton));
    const times = html("div", { class: "pair" }, elements("start_after", "end_after"));
    const rest = [...elements("threshold"), times, ...elements("hours", "zone", "masks", "line")];
    this.#more = html("details", {}, html("summary", {}, "More"), html("div", { class: "stack" }, rest));
    const cancel = html("button", { class: "button quiet", type: "button", click: () => panel.close(name) }, "Cancel");
    this.element = html(
      "form",
      {
        class: "stack rule-form",
        "aria-label": name ? `Rule ${name}` : "New rule",
        input: () => this.#onEdit(),
        submit: (event) => {
          event.preventDefault();
          this.#submit();
        },
      },
      !name && this.#name.element,
      elements("question", "detect", "camera"),
      html("div", { class: "field" }, html("span", {}, "Draw on the picture"), drawButtons, this.#chips),
      this.#more,
      this.#warning,
      this.#error,
      html("div", { class: "row" }, this.#delete, html("span", { class: "grow" }), cancel, this.#save),
    );
  }

  focus() {
    (this.name ? this.#fields.question : this.#name).control.focus();
  }

  /** What has been typed, and over which values, in a form that `restore` takes after a reload. */
  get draft() {
    const fields = mapValues(Object.entries(this.#fields), ({ text, was }) => ({ text, was }));
    return { name: this.#name.text, fields };
  }

  restore({ name, fields }) {
    this.#name.control.value = name;
    for (const [key, field] of Object.entries(this.#fields)) {
      field.was = fields[key].was;
      field.setText(fields[key].text);
    }
  }

  /** The camera, zone, masks and line as they are typed now. */
  get region() {
    const { camera, zone, masks, line } = this.#fields;
    return mapValues(Object.entries({ camera, zone, masks, line }), valueOrNull);
  }

  follow(node, settings) {
    this.#node = node;
    this.#settings = settings;
    for (const camera of node.cameras) this.#fields.camera.offer(camera);
    if (settings) for (const [key, field] of Object.entries(this.#fields)) field.follow(settings[key] ?? null);
    this.#show();
  }

  #onEdit() {
    setText(this.#error, "");
    this.#show();
    this.#panel.note();
  }

  #show() {
    const { question, detect, threshold, camera } = this.#fields;
    const { question_threshold, detection_threshold } = this.#panel.defaults;
    threshold.control.placeholder = detect.text && !question.text ? detection_threshold : question_threshold;
    camera.element.hidden = this.#node.cameras.length < 2 && !camera.text && !camera.was;
    this.#delete.hidden = !this.#settings;
    setText(this.#warning, this.name && !this.#settings && !this.#isBusy ? GONE : "");
    setText(this.#save, this.name ? "Save rule" : "Add rule");
    setAvailable(this.#save, !this.#isBusy);
    this.#showChips();
  }

  #showChips() {
    const { zone, masks, line } = this.region;
    const chips = [
      zone && ["Zone", "zone", null],
      ...(masks ?? []).map((_, index) => [`Mask ${index + 1}`, "masks", masks.toSpliced(index, 1)]),
      line && ["Line", "line", null],
    ].filter(Boolean);
    const wanted = JSON.stringify(chips);
    if (this.#chips.dataset.shown === wanted) return;
    this.#chips.dataset.shown = wanted;
    const renderChip = ([text, key, without]) => {
      const click = () => {
        this.#chips.previousSibling.firstChild.focus();
        this.#fields[key].value = without;
        this.#onEdit();
      };
      const attributes = { class: "badge chip", type: "button", "aria-label": `Remove ${text.toLowerCase()}`, click };
      return html("li", {}, html("button", attributes, text, icon("close")));
    };
    this.#chips.replaceChildren(...chips.map(renderChip));
  }

  async #drawOnCamera(kind, button) {
    const { cameras } = this.#node;
    const camera = this.#fields.camera.text || (cameras.length === 1 ? cameras[0] : null);
    try {
      if (!camera) throw new Error("Choose the camera to draw on first.");
      setText(this.#error, "");
      const earlierMasks = () => (kind === "mask" && this.#fields.masks.value) || [];
      earlierMasks(); // A mistake in them must show before the drawing, which it would otherwise cost.
      const points = await this.#panel.draw(camera, kind);
      if (points && kind === "mask") this.#fields.masks.value = [...earlierMasks(), points];
      else if (points) this.#fields[kind].value = points;
      this.#onEdit();
      if (!document.querySelector(".sketch:not([hidden])")) button.focus();
    } catch (error) {
      this.#fail(error.message);
    }
  }

  #fail(message) {
    setText(this.#error, message);
    this.#save.scrollIntoView({ block: "nearest" });
    this.#error.scrollIntoView({ block: "nearest" });
  }

  #readFields(entries) {
    try {
      return mapValues(entries, (field) => field.value);
    } catch (error) {
      this.#more.open = true; // Only the fields in there can be unreadable.
      throw error;
    }
  }

  #change() {
    const all = Object.entries(this.#fields);
    if (this.#settings) {
      const edited = all.filter(([, field]) => field.isEdited);
      const was = mapValues(edited, (field) => field.was);
      return ["rule.change", { name: this.name, settings: this.#readFields(edited), was }];
    }
    const name = this.name || this.#name.text.trim();
    if (!name) throw new Error("Give the rule a name.");
    return ["rule.add", { name, settings: this.#readFields(all) }];
  }

  /** Returns sentences on what others have changed under the edited fields. The next save then replaces that. */
  #acceptConflicts() {
    const sentences = [];
    for (const [key, field] of Object.entries(this.#settings ? this.#fields : {})) {
      const present = field.written(this.#settings[key]);
      if (present === field.written(field.was)) continue;
      field.was = this.#settings[key] ?? null;
      sentences.push(`Its ${key} is now ${present ? `“${present}”` : "not set"}.`);
    }
    return sentences.length ? ` ${sentences.join(" ")} Save again to replace that.` : "";
  }

  #setBusy(isBusy) {
    this.#isBusy = isBusy;
    for (const { control } of [this.#name, ...Object.values(this.#fields)]) control.readOnly = isBusy;
    this.#show();
  }

  async #send(makeRequest) {
    if (this.#isBusy) return;
    this.#setBusy(true);
    try {
      await this.#panel.request(...makeRequest());
      this.#panel.close(this.name);
    } catch (error) {
      this.#fail(error instanceof ConnectionLost ? UNCERTAIN : error.message + this.#acceptConflicts());
    }
    this.#setBusy(false);
  }

  #submit() {
    if (document.querySelector(".sketch:not([hidden]) .handle")) {
      return this.#fail("Finish the drawing with Done, or cancel it, first.");
    }
    this.#send(() => this.#change());
  }

  async #remove() {
    const explanation = "It stops watching at once. The incidents that it has found are kept.";
    if (await confirmDeletion(`Delete the rule “${this.name}”?`, explanation)) {
      this.#send(() => ["rule.delete", { name: this.name }]);
    }
  }
}
