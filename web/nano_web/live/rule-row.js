// One rule in the list: what it watches for, how it stands now, and its switch.

import { html, setText } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { describeRule } from "./incident-text.js";
import { describeCrossings } from "./overlay.js";

function stateOf({ armed, within_hours, cameras }) {
  const watched = cameras.filter((camera) => camera.watched).length;
  if (!armed) return ["", "Disarmed"];
  if (!within_hours) return ["", "Outside its hours"];
  if (cameras.some((camera) => camera.incident)) return ["bad", "Incident open"];
  if (watched === 0) return ["", "Not watching"];
  return ["good", watched < cameras.length ? `Watching ${watched} of ${cameras.length} cameras` : "Watching"];
}

/** The latest look at each camera, which helps in choosing a threshold. */
function readings({ settings, cameras, armed, within_hours }) {
  const read = ({ camera, watched, score, count, crossings }) => {
    const isCurrent = watched && armed && within_hours;
    let text = null;
    if (crossings) text = `${describeCrossings(crossings)} today`;
    else if (isCurrent && settings.question && score != null) text = `${percent(score)} yes`;
    else if (isCurrent && count != null) text = `${count} seen`;
    return text && (cameras.length > 1 ? `${camera}: ${text}` : text);
  };
  return cameras.map(read).filter(Boolean).join(" · ");
}

export class RuleRow {
  #swatch = html("span", { class: "swatch" });
  #summary = html("p", { class: "summary" });
  #state = html("span", { class: "state" });
  #readings = html("span", { class: "hint" });
  #error = html("p", { class: "notice", role: "alert" });
  #switch;
  #edit;
  #form = html("div");

  constructor(panel, name) {
    const toggle = async () => {
      const armed = this.#switch.getAttribute("aria-checked") !== "true";
      setText(this.#error, "");
      await panel.arm(name, armed).catch((error) => setText(this.#error, error.message));
    };
    const label = `Armed: ${name}`;
    this.#switch = html("button", { class: "switch", role: "switch", "aria-label": label, title: "Armed", click: toggle });
    const edit = { class: "button quiet", "aria-label": `Edit ${name}`, click: () => panel.open(name) };
    this.#edit = html("button", edit, "Edit");
    const title = html("h3", { class: "grow clip" }, name);
    const header = html("div", { class: "row" }, this.#swatch, title, this.#edit, this.#switch);
    const status = html("div", { class: "row status" }, this.#state, this.#readings);
    this.element = html("li", { class: "rule" }, header, this.#summary, status, this.#error, this.#form);
  }

  focus() {
    this.#edit.focus();
  }

  /** `rule` is undefined for one that has been deleted while its form is open. */
  show(rule, colour, form, isConnected) {
    this.#swatch.className = `swatch ${colour}`;
    this.#edit.hidden = this.#summary.hidden = Boolean(form);
    this.#switch.hidden = !rule;
    if (this.#form.firstChild !== (form?.element ?? null)) this.#form.replaceChildren(...(form ? [form.element] : []));
    const [tone, text] = !rule ? ["", "Deleted"] : isConnected ? stateOf(rule) : ["", "Unknown"];
    this.#state.className = `state ${tone}`;
    setText(this.#state, text);
    setText(this.#readings, rule && isConnected ? readings(rule) : "");
    if (!rule) return;
    const { camera, hours } = rule.settings;
    setText(this.#summary, [describeRule(rule.settings), camera, hours].filter(Boolean).join(" · "));
    if (this.#switch.getAttribute("aria-checked") !== String(rule.armed)) setText(this.#error, "");
    this.#switch.setAttribute("aria-checked", String(rule.armed));
  }
}
