// One incident's page: its clip, snapshot and facts, the buttons that mark or delete it, and the advice from the marks.

import { confirmDeletion } from "../lib/dialogs.js";
import { byId, html, isAvailable, setAvailable, setText } from "../lib/dom.js";
import { coalesce } from "../lib/tasks.js";
import { emptyMedia, renderClip, renderSnapshot } from "./incident-media.js";
import { cameraOf, clock, describeRule, describeScore, length, sentenceOf } from "./incident-text.js";

const LONGEST_FILE_SECONDS = 30 * 86400;
const NO_MARKS = "Mark a few, and nano advises a threshold for the rule.";
const REASONS = {
  absent: "It was no longer seen",
  "camera lost": "The camera was lost",
  "input ended": "The camera or video ended",
  "no answers": "The model failed for a minute",
  restart: "nano was stopped",
  disarmed: "The rule was disarmed",
  "outside hours": "The rule's hours ended",
  "rule changed": "The rule was changed or deleted",
};

function factsOf(incident, isHappening) {
  const { kind, date, start, duration, reason, score, settings, count, track, confirmed } = incident;
  const isCrossing = kind === "crossing";
  const open = isHappening ? "It is happening now" : "No end is recorded yet";
  return [
    ["Camera", cameraOf(incident)],
    [isCrossing ? "Time" : "Started", clock(date)],
    ["In the video", start < LONGEST_FILE_SECONDS && `At ${length(start)}`],
    ["Lasted", !isCrossing && (duration === null ? open : length(duration))],
    ["Ended", !isCrossing && reason && (REASONS[reason] ?? reason)],
    ["Rule", describeRule(settings)],
    ["Score", describeScore(score)],
    ["Threshold", settings.threshold && String(settings.threshold)],
    ["Most at once", count && String(count)],
    ["Track", track != null && `#${track}`],
    ["Second model", confirmed != null && (confirmed ? "Agreed" : "Disagreed")],
  ].filter(([, value]) => value);
}

/** Replaces what a container shows only if that has changed, so that a clip plays on while the rest is updated. */
function showMedia(container, key, render) {
  if (container.dataset.shown === key) return;
  container.dataset.shown = key;
  emptyMedia(container);
  if (key) container.append(render());
}

export class IncidentPage {
  id = null;
  #connection;
  #list;
  #leave;
  #incident = null;
  #happening = new Set();
  #rules = [];
  #advice = null;
  #advisedFor = null;

  /** `list` has the `ids` among which Newer and Older `moveTo` another, and `leave` goes back to it. */
  constructor(connection, list, { moveTo, leave }) {
    this.#connection = connection;
    this.#list = list;
    this.#leave = leave;
    const onClick = (id, act) => byId(id).addEventListener("click", () => isAvailable(byId(id)) && act());
    onClick("incident-back", leave);
    onClick("incident-newer", () => moveTo(this.#neighbour(-1)));
    onClick("incident-older", () => moveTo(this.#neighbour(1)));
    onClick("incident-right", () => this.#attempt(() => this.#mark("right")));
    onClick("incident-wrong", () => this.#attempt(() => this.#mark("wrong")));
    onClick("incident-delete", () => this.#attempt(() => this.#delete()));
    onClick("advice-apply", () => this.#attempt(() => this.#applyAdvice()));
  }

  /** Shows the incident with this id, or none for null. */
  open(id) {
    this.id = id;
    this.#incident = this.#advice = this.#advisedFor = null;
    for (const each of ["incident-error", "incident-action-error", "advice-done"]) setText(byId(each), "");
    byId("incident").hidden = id === null;
    byId("incident-missing").hidden = true;
    byId("incident-loading").hidden = false;
    this.show();
  }

  /** Takes the ids of the incidents that are happening now, and the rules of all nodes, each with its `node`. */
  showRules(happening, rules) {
    this.#happening = happening;
    this.#rules = rules;
    if (this.#incident) this.show();
  }

  refresh = coalesce(async () => {
    const { id } = this;
    if (id === null) return;
    try {
      const { incident } = await this.#connection.request("incident.get", { incident: id });
      if (id !== this.id) return;
      this.#incident = incident;
      byId("incident-loading").hidden = true;
      byId("incident-missing").hidden = incident !== null;
      this.show();
      if (incident) await this.#fetchAdvice(incident);
      setText(byId("incident-error"), "");
    } catch (error) {
      if (id !== this.id || !this.#connection.isOpen) return;
      byId("incident-loading").hidden = true;
      setText(byId("incident-error"), error.message);
    }
  });

  #neighbour(step) {
    const index = this.#list.ids.indexOf(this.id);
    return index < 0 ? undefined : this.#list.ids[index + step];
  }

  /** The running rule that the incident came from, unless it is gone or two nodes have one of its name. */
  get #rule() {
    const rules = this.#rules.filter(({ name }) => name === this.#incident.rule);
    return rules.length === 1 ? rules[0] : null;
  }

  show() {
    const incident = this.#incident;
    byId("incident-body").hidden = !incident;
    setAvailable(byId("incident-newer"), Boolean(this.#neighbour(-1)));
    setAvailable(byId("incident-older"), Boolean(this.#neighbour(1)));
    showMedia(byId("incident-clip"), incident?.clip ?? "", () => renderClip(incident));
    const snapshot = incident?.snapshot ? `${incident.snapshot} ${incident.score}` : "";
    showMedia(byId("incident-snapshot"), snapshot, () => renderSnapshot(incident));
    if (!incident) return;
    setText(byId("incident-title"), incident.rule);
    setText(byId("incident-sentence"), sentenceOf(incident));
    byId("incident-caveat").hidden = !incident.description;
    const isHappening = this.#happening.has(incident.id);
    byId("incident-now").hidden = !isHappening;
    const noClip = incident.end === null ? "Any clip appears here once it has ended." : "No clip was recorded.";
    setText(byId("incident-no-clip"), incident.clip || incident.kind === "crossing" ? "" : noClip);
    const facts = factsOf(incident, isHappening);
    if (byId("incident-facts").textContent !== facts.flat().join("")) {
      const render = ([key, value]) => [html("dt", {}, key), html("dd", {}, value)];
      byId("incident-facts").replaceChildren(...facts.flatMap(render));
    }
    for (const mark of ["right", "wrong"]) byId(`incident-${mark}`).ariaPressed = String(incident.mark === mark);
    this.#showAdvice();
  }

  #showAdvice() {
    const threshold = this.#advice?.threshold;
    setText(byId("advice"), this.#advice?.text ?? NO_MARKS);
    byId("advice-apply").hidden = !threshold || !this.#rule || this.#rule.threshold >= threshold;
    setText(byId("advice-apply"), `Use the threshold ${threshold}`);
  }

  /** Advice reads all of a rule's marks, so it is asked for only when it is likely to have changed. */
  async #fetchAdvice({ id, mark }) {
    const key = JSON.stringify([id, mark, this.#rule?.settings]);
    if (key === this.#advisedFor) return;
    const { advice } = await this.#connection.request("incident.advice", { incident: id });
    if (id !== this.id) return;
    this.#advisedFor = key;
    this.#advice = advice;
    this.show();
  }

  async #attempt(act) {
    const notice = byId("incident-action-error");
    setText(notice, "");
    try {
      await act();
    } catch (error) {
      setText(notice, error.message);
      notice.scrollIntoView({ block: "nearest" });
    }
    this.refresh();
  }

  /** Choosing a mark again takes it back. */
  #mark(chosen) {
    const mark = this.#incident.mark === chosen ? null : chosen;
    return this.#connection.request("incident.mark", { incident: this.id, mark });
  }

  async #applyAdvice() {
    const { node, name } = this.#rule;
    const settings = { threshold: this.#advice.threshold };
    const { saved, save_error } = await this.#connection.request("rule.change", { node, name, settings });
    if (!saved) throw new Error(`The new threshold holds now, but a restart would undo it. ${save_error}`);
    setText(byId("advice-done"), `The threshold of “${name}” was set to ${settings.threshold}, and saved.`);
  }

  async #delete() {
    const { id } = this;
    if (!(await confirmDeletion("Delete this incident?", "It goes for good, with its snapshot and clip."))) return;
    await this.#connection.request("incident.delete", { incident: id });
    if (id === this.id) this.#leave();
  }
}
