// Finds past frames by text, and says how far the server has got with indexing them. Results replace the timeline.

import { byId, html, setText } from "../lib/dom.js";
import { asText, count } from "../lib/format.js";
import { summarize } from "./answer.js";
import { renderTile } from "./tile.js";

function describeIndexing({ state, pending, note }) {
  const waiting = `Not yet searchable: ${count(pending, "snapshot")}.`;
  if (state === "loading") return "Loading the model for searches. The first time, it has to be fetched and built.";
  if (state === "indexing") return `Indexing. ${waiting}`;
  if (state === "waiting") return `${waiting} ${note}`;
  if (state === "failed") return `Snapshots are not being indexed. ${note} nano keeps trying.`;
  return note ?? "";
}

function describeResults(text, { results, pending }) {
  const found = results.length ? `Frames most like “${text}”, best first.` : "There are no frames to search yet.";
  return pending ? `${found} This search left out ${count(pending, "snapshot")}.` : found;
}

function captionOf({ incident, events }) {
  if (incident) {
    const href = `#live/incident/${encodeURIComponent(incident.id)}`;
    return { headline: incident.description ?? incident.rule, detail: `Incident: ${incident.rule}`, href };
  }
  if (!events) return { headline: "A saved frame" };
  const records = events.map((event) => event.record);
  const prompts = records.flatMap((record) => (record?.prompt ? asText(record.prompt) : []));
  const record = records.length > 1 ? records : records[0];
  return { headline: records.map(summarize).join(" · "), detail: prompts.join(" · "), record };
}

export class Search {
  #connection;
  #indexing = html("p", { id: "indexing", class: "hint" });
  #wanted = "";
  #isSearching = false;
  #reply = { results: [] };
  #deleting = null;

  constructor(connection) {
    this.#connection = connection;
    const input = byId("search-text");
    byId("found").before(this.#indexing);
    byId("found-more").textContent = "Search again";
    byId("search").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#start(input.value.trim());
    });
    input.addEventListener("input", () => input.value || this.#start(""));
    byId("found-more").addEventListener("click", () => this.#start(this.#wanted));
    byId("found-close").addEventListener("click", () => {
      input.value = "";
      input.focus();
      this.#start("");
    });
    connection.on("indexing", (progress) => this.#showIndexing(progress));
    connection.on("close", () => setText(this.#indexing, ""));
    connection.on("event_deleted", ({ event }) => this.#removeEvent(event));
    // A result's incident may have been deleted on its own page.
    addEventListener("hashchange", ({ oldURL }) => oldURL.includes("#live/incident/") && this.#search());
  }

  #showIndexing(progress) {
    this.#indexing.className = progress.state === "failed" ? "notice" : "hint";
    setText(this.#indexing, describeIndexing(progress));
    const wasIncomplete = this.#reply.pending > 0 || this.#reply.error;
    if (progress.state === "idle" && wasIncomplete) this.#search();
  }

  #start(text) {
    this.#wanted = text;
    byId("found").hidden = !text;
    byId("timeline").hidden = Boolean(text);
    this.#show({ results: [] });
    setText(byId("found-status"), "Searching…");
    this.#search();
  }

  async #search() {
    const text = this.#wanted;
    // One at a time: each can take minutes, and a connection has room for only a few requests.
    if (!text || this.#isSearching) return;
    this.#isSearching = true;
    const reply = await this.#connection.request("live.search", { text }).catch((error) => ({ results: [], error }));
    this.#isSearching = false;
    if (this.#wanted === text) this.#show(reply);
    else this.#search();
  }

  #show(reply) {
    this.#reply = reply;
    setText(byId("found-error"), reply.error?.message ?? "");
    setText(byId("found-status"), reply.error ? "" : describeResults(this.#wanted, reply));
    byId("found-more").hidden = !reply.pending && !reply.error;
    byId("results").replaceChildren(...reply.results.map((result) => this.#renderResult(result)));
  }

  #renderResult(result) {
    const explanation = `It goes for good${result.events ? `, with ${count(result.events.length, "event")}` : ""}.`;
    const deletion = { question: "Delete this snapshot?", explanation, run: () => this.#delete(result) };
    return renderTile({ ...result, ...captionOf(result), note: `Similarity ${result.score.toFixed(2)}`, deletion });
  }

  async #delete(result) {
    this.#deleting = result;
    try {
      for (const { id } of result.events ?? []) await this.#connection.request("live.delete_event", { event: id });
      if (!result.events) await this.#connection.request("live.delete_frame", { frame: result.frame });
    } finally {
      this.#deleting = null;
    }
    this.#show({ ...this.#reply, results: this.#reply.results.filter((each) => each !== result) });
  }

  /** Follows a deletion from elsewhere. */
  #removeEvent(id) {
    const result = this.#reply.results.find(({ events }) => events?.some((event) => event.id === id));
    if (!result || result === this.#deleting) return;
    result.events = result.events.filter((event) => event.id !== id);
    result.snapshot = result.events[0]?.snapshot;
    this.#show({ ...this.#reply, results: this.#reply.results.filter(({ snapshot }) => snapshot) });
  }
}
