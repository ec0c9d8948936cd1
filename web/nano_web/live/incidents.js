// The list of incidents and crossings, a page at a time. New ones change only the newest page.

import { byId, html, icon, isAvailable, KeyedList, setAvailable, setText } from "../lib/dom.js";
import { keep, recall } from "../lib/kept.js";
import { coalesce } from "../lib/tasks.js";
import { IncidentFilters } from "./incident-filters.js";
import { addressOf, cameraOf, clock, length, sentenceOf } from "./incident-text.js";

const KEPT = "incidents";
const MARKS = { right: ["good", "Right"], wrong: ["warn", "Wrong"] };

class IncidentTile {
  #picture = html("span", { class: "picture" });
  #badges = html("span", { class: "corners" });
  #caption = html("span", { class: "caption" });
  #source;
  #shown;

  constructor(id) {
    const thumb = html("span", { class: "thumb" }, this.#picture, this.#badges);
    this.link = html("a", { class: "card tile incident", href: addressOf(id) }, thumb, this.#caption);
    this.element = html("li", {}, this.link);
  }

  show(incident, isHappening) {
    const wanted = JSON.stringify([incident, isHappening, clock(incident.date)]);
    if (wanted === this.#shown) return;
    this.#shown = wanted;
    const { snapshot, score, kind, duration, clip, mark, rule, date } = incident;
    // A better snapshot replaces the first under the same name, and has a higher score.
    const source = snapshot && `${snapshot}?small&score=${score}`;
    if (source !== this.#source) {
      const error = ({ target }) => target.replaceWith(icon("picture"));
      this.#picture.replaceChildren(source ? html("img", { src: source, alt: "", error }) : icon("picture"));
    }
    this.#source = source;
    const [tone, marked] = MARKS[mark] ?? [];
    const lasted = kind === "crossing" ? "Crossing" : duration === null ? "No end yet" : length(duration);
    const span = html("span", { class: "badge dark" }, clip && icon("play"), lasted);
    this.#badges.replaceChildren(
      mark ? html("span", { class: `badge ${tone}` }, marked) : html("span"),
      isHappening ? html("span", { class: "badge alarm" }, "Now") : span,
    );
    const camera = html("span", { class: "hint clip" }, cameraOf(incident));
    this.#caption.replaceChildren(
      html("span", { class: "origin" }, html("strong", { class: "clip" }, rule), camera),
      html("span", { class: "headline" }, sentenceOf(incident)),
      html("span", { class: "hint clip" }, clock(date)),
    );
  }
}

export class IncidentList {
  #connection;
  #onPage;
  #filters;
  #tiles = new KeyedList(byId("incident-tiles"), (id) => new IncidentTile(id));
  #page = null;
  /** The page that is wanted: one `before` or `after` an id, or else the newest. */
  #cursor;
  /** The newest incident that was known while the newest page was shown. */
  #newestSeen = null;
  #happening = new Set();
  #hasRules = false;

  constructor(connection, onPage) {
    this.#connection = connection;
    this.#onPage = onPage;
    const kept = recall(KEPT, { filters: {}, cursor: {} });
    this.#cursor = kept.cursor;
    this.#filters = new IncidentFilters(kept.filters, () => this.#go({}));
    byId("incident-filters").replaceWith(this.#filters.element);
    const toggle = byId("incident-filters-toggle");
    toggle.addEventListener("click", () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")));
    const turns = {
      "incidents-newest": () => ({}),
      "incidents-newer": () => ({ after: this.ids[0] ?? this.#page.before }),
      "incidents-older": () => ({ before: this.ids.at(-1) }),
    };
    for (const [id, cursor] of Object.entries(turns)) {
      byId(id).addEventListener("click", () => isAvailable(byId(id)) && this.#go(cursor(), true));
    }
  }

  get ids() {
    return this.#page?.incidents.map(({ id }) => id) ?? [];
  }

  /** Whether there is anything to show: stored incidents, or the reason why they cannot be read. */
  get hasContent() {
    return this.#page?.rules.length > 0 || byId("incidents-error").textContent !== "";
  }

  /** Takes the ids of the incidents that are happening now, and whether any rule could find one. */
  showRules(happening, hasRules) {
    this.#happening = happening;
    this.#hasRules = hasRules;
    if (this.#page) this.#show();
  }

  refresh = coalesce(async () => {
    const cursor = this.#cursor;
    try {
      const page = await this.#connection.request("incident.list", { ...this.#filters.query, ...cursor });
      if (cursor !== this.#cursor) return;
      this.#page = page;
      this.#cursor = page.before ? { before: page.before } : {};
      this.#newestSeen = page.before ? (this.#newestSeen ?? page.newest) : page.newest;
      keep(KEPT, { filters: this.#filters.values, cursor: this.#cursor });
      setText(byId("incidents-error"), "");
      this.#filters.offer(page);
      this.#show();
    } catch (error) {
      const wasAskedFor = byId("incident-tiles").ariaBusy === "true";
      if (this.#connection.isOpen || wasAskedFor) setText(byId("incidents-error"), error.message);
    }
    if (cursor === this.#cursor || !byId("incidents-error").textContent) byId("incident-tiles").ariaBusy = "false";
    this.#onPage();
  });

  #go(cursor, scrolls = false) {
    this.#cursor = cursor;
    byId("incident-tiles").ariaBusy = "true";
    const topOf = (id) => byId(id).getBoundingClientRect().top;
    if (scrolls && topOf("incidents") < topOf("live")) byId("incidents").scrollIntoView();
    this.refresh();
  }

  focusOn(id) {
    this.#tiles.get(id)?.link.focus({ preventScroll: true });
  }

  #emptyText() {
    if (this.#page.before) return "There are no older incidents.";
    if (this.#filters.isSet) return "No incident matches these filters.";
    if (this.#hasRules) return "No incidents yet. Each appears here with its picture, a sentence and a clip.";
    return "No incidents yet. Add a rule, and what it finds appears here.";
  }

  #show() {
    const { incidents, before, older, newest, rules } = this.#page;
    this.#tiles.setKeys(this.ids);
    for (const incident of incidents) this.#tiles.get(incident.id).show(incident, this.#happening.has(incident.id));
    const hasFilters = rules.length > 0 || this.#filters.isSet;
    this.#filters.element.hidden = byId("incident-filters-toggle").hidden = !hasFilters;
    byId("incidents-empty").hidden = incidents.length > 0;
    setText(byId("incidents-empty"), this.#emptyText());
    byId("incident-pages").hidden = !before && !older;
    setAvailable(byId("incidents-newer"), Boolean(before));
    setAvailable(byId("incidents-older"), older);
    setAvailable(byId("incidents-newest"), Boolean(before));
    setText(byId("incidents-newest"), before && newest !== this.#newestSeen ? "Show what is new" : "Newest");
  }
}
