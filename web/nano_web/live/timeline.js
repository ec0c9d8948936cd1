// The events, newest first. However long the page is open or far back one goes, it holds a bounded window of them.

import { byId, html, KeyedList, setText } from "../lib/dom.js";
import { asText, count } from "../lib/format.js";
import { summarize } from "./answer.js";
import { renderTile } from "./tile.js";

const MAX_NEWEST = 30;
const MAX_WINDOW = 120;

function eventTile(connection, { id, snapshot, camera, date, record }) {
  const { prompt, source, time } = record ?? {};
  const deletion = {
    question: "Delete this event?",
    explanation: "It goes for good, with its snapshot. Any other event about the same frame keeps its own copy.",
    run: () => connection.request("live.delete_event", { event: id }),
  };
  const caption = { headline: summarize(record), detail: prompt && asText(prompt), camera, source, time, date };
  return renderTile({ snapshot, record, deletion, ...caption });
}

export class Timeline {
  #connection;
  #events = new Map();
  #tiles = new KeyedList(byId("events"), (id) => ({ element: eventTile(this.#connection, this.#events.get(id)) }));
  #newer = html("button", { class: "button", click: () => this.#loadNewer() }, "Load newer");
  #newerRow = html("div", { class: "row centred", hidden: true }, this.#newer);
  #hasOlder = false;
  #hasNewer = false;
  #isLoading = false;
  /** Whether new events are inserted. While older ones are being read they are only counted, so that nothing moves. */
  #isFollowing = true;
  /** How many have come meanwhile. It is NaN if some may have come while this page was not listening. */
  #missed = 0;

  constructor(connection) {
    this.#connection = connection;
    connection.on("event", ({ event }) => this.#add(event));
    connection.on("event_deleted", ({ event }) => this.#remove(event));
    byId("events").before(this.#newerRow);
    byId("events-older").addEventListener("click", () => this.#loadOlder());
    byId("events-newest").addEventListener("click", async () => {
      await this.#loadNewest();
      byId("events").querySelector("button")?.focus();
    });
  }

  /** Catches up after the page was hidden or cut off. A reader of older events keeps their place. */
  async refresh() {
    const [newest] = this.#events.values();
    if (this.#isFollowing || !newest) return this.#loadNewest();
    const page = await this.#fetch({ after: newest.cursor });
    if (this.#isFollowing || !page?.events.length) return;
    this.#hasNewer = true;
    this.#missed = NaN;
    this.#show([...this.#events.values()]);
  }

  async #fetch(keys) {
    setText(byId("timeline-error"), "");
    try {
      return await this.#connection.request("live.events", keys);
    } catch (error) {
      if (this.#connection.isOpen) setText(byId("timeline-error"), error.message);
      return null;
    }
  }

  async #loadNewest() {
    const known = new Set(this.#events.keys());
    const wasFollowing = this.#isFollowing;
    this.#isFollowing = true;
    const page = await this.#fetch({});
    if (!page) this.#isFollowing = wasFollowing;
    if (!page || !this.#isFollowing) return;
    const listed = new Set(page.events.map((event) => event.id));
    const pushedMeanwhile = [...this.#events.values()].filter(({ id }) => !known.has(id) && !listed.has(id));
    this.#missed = 0;
    this.#hasOlder = page.more;
    this.#hasNewer = false;
    this.#show([...pushedMeanwhile, ...page.events]);
  }

  /** Returns null if there is nothing to show: it failed, another is under way, or the newest were loaded meanwhile. */
  async #fetchNeighbours(keys) {
    if (this.#isLoading) return null;
    this.#isLoading = true;
    this.#isFollowing = false;
    const page = await this.#fetch(keys);
    this.#isLoading = false;
    if (!page) this.#show([...this.#events.values()]);
    return this.#isFollowing ? null : page;
  }

  async #loadOlder() {
    const page = await this.#fetchNeighbours({ before: [...this.#events.values()].at(-1)?.cursor });
    if (!page) return;
    const events = [...this.#events.values(), ...page.events];
    this.#hasOlder = page.more;
    this.#hasNewer ||= events.length > MAX_WINDOW;
    this.#show(events.slice(-MAX_WINDOW));
    this.#focus(page.events[0]);
  }

  async #loadNewer() {
    const [newest] = this.#events.values();
    const missedBefore = this.#missed;
    const page = await this.#fetchNeighbours({ after: newest?.cursor });
    if (!page) return;
    const events = [...page.events, ...this.#events.values()];
    if (!page.more) this.#missed = this.#missed - missedBefore || 0;
    this.#hasNewer = page.more || this.#missed > 0;
    this.#hasOlder ||= events.length > MAX_WINDOW;
    this.#show(events.slice(0, MAX_WINDOW));
    this.#focus(page.events.at(-1));
  }

  #focus(event) {
    this.#tiles.get(event?.id)?.element.firstChild.focus();
  }

  #add(event) {
    if (this.#events.has(event.id)) return;
    const events = [...this.#events.values()];
    if (!this.#isFollowing) {
      this.#missed++;
      this.#hasNewer = true;
      return this.#show(events);
    }
    this.#hasOlder ||= events.length >= MAX_NEWEST;
    this.#show([event, ...events].slice(0, MAX_NEWEST));
  }

  #remove(id) {
    if (!this.#events.delete(id)) return;
    this.#show([...this.#events.values()]);
    if (this.#events.size === 0) this.#loadNewest();
  }

  #show(events) {
    this.#events = new Map(events.map((event) => [event.id, event]));
    this.#tiles.setKeys(this.#events.keys());
    byId("timeline-empty").hidden = events.length > 0;
    byId("events-older").hidden = !this.#hasOlder;
    byId("events-newest").hidden = this.#isFollowing;
    this.#newerRow.hidden = !this.#hasNewer;
    setText(byId("events-newest"), this.#missed ? `Show ${count(this.#missed, "new event")}` : "Back to newest");
  }
}
