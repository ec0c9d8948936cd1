// The rules of one Alerts node: their list, the forms that are open, and whether the graph file has them.

import { html, icon, KeyedList, setText } from "../lib/dom.js";
import { keep, recall } from "../lib/kept.js";
import { colourOf, describeCrossings } from "./overlay.js";
import { RuleForm } from "./rule-form.js";
import { RuleRow } from "./rule-row.js";

const NEW = "";
const DONE = { "rule.add": "Added", "rule.change": "Changed", "rule.delete": "Deleted" };

export class RulesPanel {
  defaults;
  #connection;
  #name;
  #view;
  #node = null;
  #file = "";
  #isCurrent = false;
  /** The open forms, by the name of their rule. */
  #forms = new Map();
  #rows = new KeyedList(html("ul", { class: "rule-list" }), (name) => new RuleRow(this, name));
  #newForm = html("div", { class: "new-rule" });
  #badge;
  #add = html("button", { class: "button", click: () => this.open(NEW) }, icon("plus"), "New rule");
  #empty = html("p", { class: "muted" }, "A rule says what to watch for, such as a visitor or passing cars.");
  #done = html("p", { class: "hint", role: "status" });
  #unsavedText = html("p", { class: "grow" });
  #unsaved = html("div", { class: "notice warn row", role: "alert", hidden: true }, this.#unsavedText);

  /** `view` knows which camera `isLive`, and can `draw` on one, `stopDrawing`, and `redraw` them all. */
  constructor(connection, name, view) {
    this.#connection = connection;
    this.#name = name;
    this.#view = view;
    this.#badge = html("span", { class: "badge clip" }, name);
    this.#unsaved.append(html("button", { class: "button", click: () => this.#saveAgain() }, "Save again"));
    const header = html("header", { class: "row" }, html("h2", { class: "grow" }, "Rules"), this.#badge, this.#add);
    const parts = [header, this.#unsaved, this.#done, this.#empty, this.#newForm, this.#rows.parent];
    this.element = html("section", { class: "card stack rules", "aria-label": `Rules of ${name}` }, parts);
  }

  update(node, { file, defaults, nodes, isCurrent }) {
    const isFirst = this.#node === null;
    this.#node = node;
    this.#file = file;
    this.#isCurrent = isCurrent;
    if (!isCurrent) setText(this.#done, "");
    this.defaults = defaults;
    this.#badge.hidden = nodes.length < 2;
    const drafts = isFirst ? recall(`rules of ${this.#name}`, []) : [];
    for (const [name, draft] of drafts) this.#makeForm(name).restore(draft);
    this.#show();
  }

  /** Returns the regions and boxes to draw on a camera, and its open incidents. A form's region replaces its rule's. */
  marksOn(camera) {
    const marks = { regions: [], boxes: [], incidents: [] };
    this.#node.rules.forEach(({ name, settings, armed, within_hours, cameras }, index) => {
      const status = cameras.find((each) => each.camera === camera);
      if (!status) return;
      const look = colourOf(index);
      const { zone, masks, line } = settings;
      const isInForce = armed && within_hours;
      const isFaint = !isInForce || this.#forms.size > 0;
      const counts = status.crossings && `${describeCrossings(status.crossings)} today`;
      const region = { name, zone, masks, line, counts, look: isFaint ? `${look} faint` : look };
      if (!this.#forms.has(name)) marks.regions.push(region);
      if (status.watched && isInForce) marks.boxes.push(...status.detections.map((box) => ({ ...box, look })));
      if (status.incident && this.#isCurrent) marks.incidents.push({ ...status.incident, rule: name });
    });
    for (const { name, region } of this.#node.cameras.includes(camera) ? this.#forms.values() : []) {
      if ((region.camera ?? camera) === camera) marks.regions.push({ ...region, name, look: "ink-draft" });
    }
    return marks;
  }

  // What the rows and the forms call

  open(name) {
    const form = this.#forms.get(name) ?? this.#makeForm(name);
    setText(this.#done, "");
    this.#show();
    this.note();
    form.focus();
  }

  close(name) {
    this.#forms.delete(name);
    this.#view.stopDrawing();
    this.#show();
    this.note();
    (this.#rows.get(name) ?? this.#add).focus();
  }

  note() {
    keep(`rules of ${this.#name}`, [...this.#forms].map(([name, form]) => [name, form.draft]));
    this.#view.redraw();
  }

  draw(camera, kind) {
    return this.#view.draw(camera, kind);
  }

  arm(name, armed) {
    return this.#connection.request("rule.arm", { node: this.#name, name, armed });
  }

  async request(type, keys) {
    const { saved, save_error } = await this.#connection.request(type, { node: this.#name, ...keys });
    this.#node = { ...this.#node, saved, save_error };
    setText(this.#done, saved ? `${DONE[type]} “${keys.name}”, and saved that to ${this.#file}.` : "");
    this.#show();
    (saved ? this.#done : this.#unsaved).scrollIntoView({ block: "nearest" });
  }

  async #saveAgain() {
    try {
      const { saved } = await this.#connection.request("rule.save", { node: this.#name });
      setText(this.#done, saved ? `Saved to ${this.#file}.` : "That save failed too.");
    } catch (error) {
      setText(this.#done, error.message);
    }
  }

  #makeForm(name) {
    const form = new RuleForm(this, name);
    this.#forms.set(name, form);
    if (name === NEW) this.#newForm.replaceChildren(form.element);
    return form;
  }

  #show() {
    const { rules, problem, saved, save_error } = this.#node;
    const ruleCalled = (name) => rules.find((rule) => rule.name === name);
    for (const [name, form] of this.#forms) form.follow(this.#node, ruleCalled(name)?.settings);
    this.#rows.setKeys([...rules.map(({ name }) => name), ...this.#forms.keys()].filter((name) => name !== NEW));
    const context = { isCurrent: this.#isCurrent, isLive: (camera) => this.#view.isLive(camera), problem };
    for (const [name, row] of this.#rows.parts) {
      const rule = ruleCalled(name);
      row.show(rule, rule ? colourOf(rules.indexOf(rule)) : "", this.#forms.get(name), context);
    }
    if (!this.#forms.has(NEW)) this.#newForm.replaceChildren();
    this.#add.hidden = this.#forms.has(NEW);
    this.#add.classList.toggle("primary", rules.length === 0);
    this.#empty.hidden = rules.length > 0 || this.#forms.size > 0;
    this.#unsaved.hidden = saved;
    const unsaved = `These rules hold now, but are not saved to ${this.#file}, so a restart would undo the change.`;
    setText(this.#unsavedText, `${unsaved} ${save_error ?? ""}`);
  }
}
