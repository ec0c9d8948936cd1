// The keys of a rule as the fields of a form: how each value is shown as text, and read back.

import { html } from "../lib/dom.js";
import { Field } from "../lib/edit-form.js";
import { parsePoints, pointsToText } from "./points.js";

const split = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);
const orNull = (list) => (list.length ? list : null);

const TEXT = { write: (value) => (value ?? "").replace(/[\r\n]+/g, " "), read: (text) => text.trim() || null };
const LABELS = { write: (labels) => (labels ?? []).join(", "), read: (text) => orNull(split(text, ",")) };
const POINTS = { write: pointsToText, read: (text, name) => parsePoints(name, text) };
const POLYGONS = {
  write: (masks) => (masks ?? []).map(pointsToText).join("\n"),
  read: (text) => orNull(split(text, "\n").map((line) => parsePoints("A mask", line)).filter(Boolean)),
};
const NUMBER = {
  write: (value) => String(value ?? ""),
  read(text, name) {
    const number = Number(text.replace(",", "."));
    if (!Number.isFinite(number)) throw new Error(`${name} must be a number.`);
    return text.trim() ? number : null;
  },
};

/** A field for one key. It follows the server's value until it is edited, and then remembers what it `was`. */
class RuleField extends Field {
  was = null;
  #label;
  #form;

  constructor(label, form, control, hint) {
    super(label, control, hint);
    this.#label = label;
    this.#form = form;
  }

  get isEdited() {
    return this.text !== this.written(this.was);
  }

  /** Throws if the text makes no sense. */
  get value() {
    return this.#form.read(this.text, this.#label);
  }

  set value(value) {
    this.setText(this.written(value));
  }

  written(value) {
    return this.#form.write(value);
  }

  /** Makes sure that a list has this choice. */
  offer(text) {
    const { options } = this.control;
    if (options && ![...options].some(({ value }) => value === text)) options.add(new Option(text, text));
  }

  setText(text) {
    this.offer(text);
    if (this.text !== text) this.control.value = text; // Assigning even an equal value would move the caret.
  }

  follow(value) {
    if (this.isEdited) return;
    this.value = this.was = value;
  }
}

export function makeRuleFields(defaults) {
  const input = (attributes) => html("input", { autocomplete: "off", ...attributes });
  const points = (placeholder) => ({ class: "code", spellcheck: "false", placeholder });
  const seconds = (placeholder) => input({ inputmode: "decimal", placeholder });
  return {
    question: new RuleField("Question", TEXT, input({ placeholder: "Is there a person in this picture?" }), ""),
    detect: new RuleField(
      "Things to detect",
      LABELS,
      input({ placeholder: "a person, a car" }),
      "Give a yes-or-no question, things to detect, or both. With both, it is asked about each thing found.",
    ),
    camera: new RuleField("Camera", TEXT, html("select", {}, html("option", { value: "" }, "All cameras")), ""),
    threshold: new RuleField("Threshold", NUMBER, input({ inputmode: "decimal" }), "The least score, up to 1."),
    start_after: new RuleField("Start after", NUMBER, seconds(defaults.start_after), "Seconds it must hold."),
    end_after: new RuleField("End after", NUMBER, seconds(defaults.end_after), "Seconds of absence."),
    hours: new RuleField("Hours", TEXT, input({ placeholder: "Always" }), "Such as 22:00-06:00, in device time."),
    zone: new RuleField("Zone", POINTS, input(points("0,0.5 1,1")), ""),
    masks: new RuleField("Masks", POLYGONS, html("textarea", { rows: 2, ...points("One on each line") }), ""),
    line: new RuleField(
      "Line",
      POINTS,
      input(points("0,0.5 1,0.5")),
      "Points are x,y from 0,0 at the top left to 1,1. Two points of a zone or a mask make a rectangle.",
    ),
  };
}
