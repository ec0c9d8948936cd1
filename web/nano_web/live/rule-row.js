// One rule in the list: what it watches for, how it stands now, and its switch.

import { html, setText } from "../lib/dom.js";
import { describeRule, describeScore } from "./incident-text.js";
import { describeCrossings } from "./overlay.js";

const FIRST_USE = "The detector's first use fetches and builds it, which takes minutes.";

/** Returns a tone, a state, and perhaps its reason. `isLive` tells of a camera, and `problem` is the node's. */
function stateOf({ settings, armed, within_hours, cameras }, { isLive, problem }) {
  const watched = cameras.filter(({ camera, watched }) => watched && isLive(camera)).length;
  if (!armed) return ["", "Disarmed"];
  if (!within_hours) return ["", "Outside its hours"];
  if (cameras.some((camera) => camera.incident)) return ["bad", "Incident open"];
  if (watched > 0) return ["good", watched < cameras.length ? `Watching ${watched} of ${cameras.length}` : "Watching"];
  if (!cameras.some(({ camera }) => isLive(camera))) return ["", "Not watching", "It has no live camera."];
  return problem ? ["bad", "Not watching", problem] : ["warn", "Starting", settings.detect && FIRST_USE];
}

/** The latest look at each camera, which helps in choosing a threshold. */
function readings({ settings, cameras, armed, within_hours }, { isLive }) {
  const read = ({ camera, watched, score, count, crossings }) => {
    const isFresh = watched && armed && within_hours && isLive(camera);
    let text = null;
    if (crossings) text = `${describeCrossings(crossings)} today`;
    else if (isFresh && settings.question && score != null) text = `Last look: ${describeScore(score)}`;
    else if (isFresh && count != null) text = `${count} seen`;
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
    const labels = { "aria-label": `Armed: ${name}`, title: "Armed" };
    this.#switch = html("button", { class: "switch", role: "switch", ...labels, click: toggle });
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
  show(rule, colour, form, context) {
    const { isCurrent } = context;
    this.#swatch.className = `swatch ${colour}`;
    this.#edit.hidden = this.#summary.hidden = Boolean(form);
    this.#switch.hidden = !rule;
    if (this.#form.firstChild !== (form?.element ?? null)) this.#form.replaceChildren(...(form ? [form.element] : []));
    const [tone, text, reason] = !rule ? ["", "Deleted"] : isCurrent ? stateOf(rule, context) : ["", "Unknown"];
    this.#state.className = `state ${tone}`;
    setText(this.#state, text);
    setText(this.#readings, rule && isCurrent ? [reason, readings(rule, context)].filter(Boolean).join(" ") : "");
    if (!rule) return;
    const { camera, hours } = rule.settings;
    setText(this.#summary, [describeRule(rule.settings), camera, hours].filter(Boolean).join(" · "));
    if (this.#switch.getAttribute("aria-checked") !== String(rule.armed)) setText(this.#error, "");
    this.#switch.setAttribute("aria-checked", String(rule.armed));
  }
}
