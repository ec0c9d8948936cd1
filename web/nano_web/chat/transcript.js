// The messages of the open chat.

import { byId, html, setText } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";
import { renderMarkdown, renderRecords } from "./markdown.js";

const SPEAKERS = new Map([["user", "You"], ["bot", "Model"], ["system", "System"]]);
const ENDINGS = new Map([
  ["cancelled", "Stopped"],
  ["interrupted", "Interrupted"],
  ["length", "Cut off at the length limit"],
]);
const RECORDS_NOTE = "From the stored incidents. The numbers come from a query, and not from the model.";
const NEAR_END = 80;

function describeStats({ input_tokens, cached_tokens, output_tokens, decode_rate }) {
  const prompt = input_tokens + cached_tokens;
  return [
    decode_rate > 0 && `${decode_rate.toFixed(1)} tokens/s`,
    output_tokens >= 0 && count(output_tokens, "token"),
    prompt > 0 && `${percent(cached_tokens / prompt)} of the prompt cached (${cached_tokens} of ${prompt})`,
  ];
}

export class Message {
  #body = html("div", { class: "body" });
  #note = html("p", { class: "hint stats" });
  #thinking = null;

  constructor({ role, text = "", reasoning = "", image = null, origin = null }) {
    Object.assign(this, { role, text, reasoning, origin, isPicture: Boolean(image) });
    const speaker = SPEAKERS.get(role) ?? role;
    this.element = html("article", { class: `message ${role}`, "aria-label": speaker }, this.#body, this.#note);
    if (image) this.element.replaceChildren(html("img", { src: image, alt: "A picture in the chat" }));
    else this.draw();
  }

  draw() {
    if (this.origin === "records") return this.#drawRecords();
    this.#body.replaceChildren(this.role === "bot" ? renderMarkdown(this.text) : this.text);
    if (this.reasoning) this.#drawThinking();
  }

  #drawRecords() {
    this.element.classList.add("records");
    this.element.setAttribute("aria-label", "Records");
    this.#body.replaceChildren(renderRecords(this.text));
    setText(this.#note, RECORDS_NOTE);
  }

  /** The element is made once, so that it stays open while the reasoning grows. */
  #drawThinking() {
    if (!this.#thinking) {
      this.#thinking = html("details", { class: "thinking" }, html("summary", {}, "Thinking"), html("p"));
      this.element.prepend(this.#thinking);
    }
    setText(this.#thinking.lastChild, this.reasoning);
  }

  finish({ text, reasoning = "", finish_reason, stats, origin = null }, wasInterrupted) {
    Object.assign(this, { text, reasoning, origin });
    this.draw();
    if (origin) return;
    const reason = wasInterrupted && finish_reason === "cancelled" ? "interrupted" : finish_reason;
    const ending = ENDINGS.get(reason)?.concat(reasoning && !text ? " while thinking" : "");
    setText(this.#note, [ending, ...describeStats(stats ?? {})].filter(Boolean).join(" · "));
  }

  /** What a screen reader says of it. The records' links and escapes are not for the ear. */
  get spoken() {
    return this.origin ? this.#body.innerText : this.text;
  }

  /** The server may have encoded a picture anew, and never replaces one with another. */
  matches({ role, text, image }) {
    return role === this.role && (image ? this.isPicture : !this.isPicture && this.text.trim() === text?.trim());
  }
}

export class Transcript {
  #messages = [];

  constructor() {
    // Keeps to the end as text and pictures arrive, unless the reader has scrolled up.
    const scroller = byId("chat-scroll");
    let lastTop = 0;
    this.following = true;
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END) this.following = true;
      else if (scroller.scrollTop < lastTop) this.following = false;
      lastTop = scroller.scrollTop;
    });
    const observer = new ResizeObserver(() => this.following && scroller.scrollTo(0, scroller.scrollHeight));
    observer.observe(byId("messages"));
    observer.observe(scroller);
  }

  add(...messages) {
    this.#messages.push(...messages);
    byId("messages").append(...messages.map((message) => message.element));
    byId("chat-welcome").hidden = this.#messages.length > 0;
  }

  remove(...messages) {
    for (const message of messages) message.element.remove();
    this.#messages = this.#messages.filter((message) => !messages.includes(message));
    byId("chat-welcome").hidden = this.#messages.length > 0;
  }

  /** Messages that are already shown stay, with their statistics, which the server does not keep. */
  show(saved) {
    let same = 0;
    while (same < saved.length && this.#messages[same]?.matches(saved[same])) same++;
    if (same === 0) this.following = true;
    this.remove(...this.#messages.slice(same));
    this.add(...saved.slice(same).map((message) => new Message(message)));
  }
}
