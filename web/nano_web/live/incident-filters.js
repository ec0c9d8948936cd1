// The filters above the list of incidents.

import { html } from "../lib/dom.js";
import { cameraOf } from "./incident-text.js";

const today = () => new Date(Date.now() - new Date().getTimezoneOffset() * 60000).toISOString().slice(0, 10);

function setOptions(select, options, chosen) {
  if (!options.some(([value]) => value === chosen)) options = [...options, [chosen, chosen]];
  const wanted = JSON.stringify(options);
  const render = ([value, text]) => new Option(text, value);
  if (select.dataset.options !== wanted) select.replaceChildren(...options.map(render));
  select.dataset.options = wanted;
  if (select.value !== chosen) select.value = chosen;
}

/** Returns `since` and `until` in this browser's time zone. An end before the start lies on the next day. */
function spanOf({ day, from, to }) {
  if (!day) return {};
  const since = new Date(`${day}T${from || "00:00"}`);
  const until = new Date(`${day}T${to || "00:00"}`);
  if (until <= since) until.setDate(until.getDate() + 1);
  return { since: since / 1000, until: until / 1000 };
}

export class IncidentFilters {
  #controls = {
    store: html("select"),
    source: html("select"),
    rule: html("select"),
    mark: html("select"),
    day: html("input", { type: "date", max: "9999-12-31" }),
    from: html("input", { type: "time" }),
    to: html("input", { type: "time" }),
  };
  #clear = html("button", { class: "button quiet", type: "button", click: () => this.clear() }, "Clear filters");
  #onChange;

  /** `values` has the text of each filter that is set. */
  constructor(values, onChange) {
    this.values = values;
    this.#onChange = onChange;
    const labels = { store: "Node", source: "Camera", rule: "Rule", mark: "Mark", day: "Day", from: "From", to: "To" };
    const fields = Object.entries(this.#controls).map(([key, control]) => {
      control.setAttribute("aria-label", labels[key]);
      control.addEventListener("change", () => this.#set(key, control.value));
      return html("label", { class: `field by-${key}` }, html("span", { class: "hint" }, labels[key]), control);
    });
    const submit = (event) => event.preventDefault();
    this.element = html("form", { class: "filters", "aria-label": "Filters", submit }, fields, this.#clear);
    this.#showTimes();
    this.offer({ stores: [], sources: [], rules: [] });
  }

  get isSet() {
    return Object.values(this.values).some(Boolean);
  }

  /** The keys for `incident.list`. */
  get query() {
    const { store, source, rule, mark } = this.values;
    const chosen = Object.entries({ store, source, rule, mark }).filter(([, value]) => value);
    return { ...Object.fromEntries(chosen), ...spanOf(this.values) };
  }

  /** Offers the names that are stored. */
  offer({ stores, sources, rules }) {
    const options = {
      store: stores.map((name, index) => [index ? name : "", name]),
      source: [["", "All cameras"], ...sources.map((each) => [each.source, cameraOf(each)])],
      rule: [["", "All rules"], ...rules.map((name) => [name, name])],
      mark: [["", "Any mark"], ["right", "Right"], ["wrong", "Wrong"]],
    };
    for (const [key, each] of Object.entries(options)) setOptions(this.#controls[key], each, this.values[key] ?? "");
    this.#controls.store.parentElement.hidden = stores.length < 2;
  }

  clear() {
    this.values = {};
    for (const control of Object.values(this.#controls)) control.value = "";
    this.#controls.source.focus();
    this.#showTimes();
    this.#onChange();
  }

  #set(key, value) {
    this.values = { ...this.values, [key]: value };
    if (key === "day" && !value) this.values.from = this.values.to = "";
    if (this.values.from || this.values.to) this.values.day ||= today();
    this.#showTimes();
    this.#onChange();
  }

  #showTimes() {
    for (const key of ["day", "from", "to"]) {
      const value = this.values[key] ?? "";
      if (this.#controls[key].value !== value) this.#controls[key].value = value;
    }
    this.#clear.hidden = !this.isSet;
    this.element.classList.toggle("set", this.isSet);
  }
}
