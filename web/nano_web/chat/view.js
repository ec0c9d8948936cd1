// The Chat view: which chat is open, and the reply that is under way.

import { ConnectionLost } from "../lib/connection.js";
import { confirmDeletion } from "../lib/dialogs.js";
import { byId, setText } from "../lib/dom.js";
import { chatDestination, graphDestinations } from "../lib/remote.js";
import { VoiceControls } from "../voice/controls.js";
import { Composer } from "./composer.js";
import { SavedChats } from "./saved.js";
import { Message, Transcript } from "./transcript.js";

const REDRAW_PAUSE = 50;
const ABSENT = "The model's server is not available. Until it is, only questions about stored incidents are answered.";

function origin(remote) {
  if (chatDestination(remote)) return `Replies come from a remote model. ${chatDestination(remote)}`;
  if (remote.length) return `Replies come from the model on this device. ${graphDestinations(remote)}`;
  return "Replies come from the model on this device, and nothing leaves it.";
}

function invitation({ ready, model, remote }) {
  if (!model && ready) return ABSENT;
  if (!model && chatDestination(remote)) return "Connecting to the model's server.";
  if (!model) return "The model is loading. The first start builds it, which can take a few minutes.";
  const pictures = model.vision ? " Drop or paste a picture to ask about it." : "";
  return origin(remote) + pictures;
}

export class ChatView {
  topics = [];
  #connection;
  #transcript = new Transcript();
  #composer = new Composer({
    send: (draft) => this.#submit(draft),
    stop: () => this.#stop(),
    convert: (image) => this.#connection.request("picture.convert", { image }),
  });
  #saved = new SavedChats({ open: (id) => this.#open(id), remove: (id) => this.#delete(id) });
  /** Replaced whenever another chat is opened, so that late replies can tell. A new chat's id is null. */
  #chat = { id: null };
  #turn = null;
  #voice;
  /** Settles when the last `chat.prefill` has. A message sent before that would compute the same rows again. */
  #prefilled = null;
  #expected = null;

  constructor(connection) {
    this.#connection = connection;
    this.#voice = new VoiceControls(connection, {
      interrupt: () => this.#interrupt(),
      expect: (text) => this.#prefill(text),
      say: (text) => this.#say(text),
    });
    connection.on("chats", ({ chats }) => this.#listChanged(chats, false));
    connection.on("close", () => this.#composer.update({ ready: false }));
    connection.on("status", (status) => {
      this.#composer.update({ ready: status.ready, vision: Boolean(status.model?.vision) });
      setText(byId("chat-invitation"), invitation(status));
    });
    byId("chat-new").addEventListener("click", () => {
      this.#open(null);
      this.#composer.focus();
    });
  }

  async refresh(id = this.#chat.id) {
    if (id !== this.#chat.id) this.#open(id);
    this.#showAddress();
    const reply = await this.#ask("chat.list");
    if (reply) this.#listChanged(reply.chats, true);
  }

  async #ask(type, keys) {
    try {
      return await this.#connection.request(type, keys);
    } catch (error) {
      this.#composer.showError(error.message);
      return null;
    }
  }

  #showAddress() {
    this.#saved.mark(this.#chat.id);
    if (!byId("chat").hidden) history.replaceState(null, "", this.#chat.id ? `#chat/${this.#chat.id}` : "#chat");
  }

  #open(id) {
    this.#saved.expand(false);
    if (id !== null && id === this.#chat.id) return;
    this.#chat = { id };
    this.#voice.speaking.silence();
    this.#composer.showError("");
    this.#transcript.show([]);
    this.#showAddress();
    if (id !== null) this.#load();
  }

  async #load() {
    const chat = this.#chat;
    const turn = this.#turn;
    chat.updated = this.#saved.get(chat.id)?.updated;
    const reply = await this.#ask("chat.open", { chat: chat.id });
    if (!reply) chat.updated = null; // so that the next list tries again
    // A turn that began meanwhile is not in these messages, and it loads them again when it ends.
    if (!reply || chat !== this.#chat || (this.#turn && this.#turn !== turn)) return;
    this.#transcript.show(reply.messages);
    if (this.#turn?.chat.id === chat.id) this.#transcript.add(this.#turn.reply);
  }

  /** Another browser may have added to the open chat, or deleted it. A pushed list may be older than the chat. */
  #listChanged(chats, isFresh) {
    const { id, updated } = this.#chat;
    const wasListed = Boolean(this.#saved.get(id));
    this.#saved.update(chats);
    if (id === null || this.#turn?.chat.id === id || !(isFresh || wasListed)) return;
    if (!this.#saved.get(id)) this.#open(null);
    else if (this.#saved.get(id).updated !== updated) this.#load();
  }

  async #delete(id) {
    const explanation = `“${this.#saved.title(id)}” will be deleted from the device, for everyone who uses it.`;
    if (!(await confirmDeletion("Delete this chat?", explanation))) return;
    if (await this.#ask("chat.delete", { chat: id })) byId("chat-new").focus();
  }

  #stop() {
    this.#turn.wasStopped = true;
    this.#voice.speaking.end();
    this.#ask("chat.stop");
  }

  /** Stops the reply because the user speaks. Of one that is read aloud, the server keeps only what was heard. */
  #interrupt() {
    if (!this.#turn || this.#turn.wasInterrupted) return;
    this.#turn.wasInterrupted = true;
    this.#connection.notify("chat.stop", { played: this.#voice.speaking.end() });
  }

  #prefill(text) {
    this.#expected = text;
    this.#prefilled = Promise.all([this.#prefilled, this.#turn?.ended]).then(async () => {
      if (text !== this.#expected) return;
      const keys = { text, images: this.#composer.pictures.map(({ url }) => url), chat: this.#chat.id ?? undefined };
      await this.#connection.request("chat.prefill", keys).catch(() => {}); // Sending will say what is wrong.
    });
  }

  #say(text) {
    this.#expected = null;
    this.#submit({ text, pictures: this.#composer.takePictures() });
  }

  /** Sends a message, once any reply that is under way has been stopped. */
  async #submit(draft) {
    while (this.#turn) {
      if (!this.#turn.wasInterrupted) this.#stop();
      await this.#turn.ended;
    }
    this.#send(draft);
  }

  async #send(draft) {
    const images = draft.pictures.map((picture) => picture.url);
    const question = images.map((image) => new Message({ role: "user", image }));
    if (draft.text) question.push(new Message({ role: "user", text: draft.text }));
    const turn = { chat: this.#chat, reply: new Message({ role: "bot" }), isSaved: false, redraw: null };
    let markEnded;
    turn.ended = new Promise((resolve) => (markEnded = resolve));
    const { speaking } = this.#voice;
    turn.speak = speaking.begin();
    this.#transcript.following = true;
    this.#transcript.add(...question, turn.reply);
    this.#composer.showError("");
    this.#setTurn(turn);
    try {
      await this.#prefilled;
      const keys = { text: draft.text, images, chat: turn.chat.id ?? undefined, speak: speaking.isActive };
      const receive = (push) => (push.type === "chat.delta" ? this.#extend(turn, push) : speaking.receive(push));
      const result = this.#connection.request("chat.send", keys, receive);
      if (turn.wasStopped || turn.wasInterrupted) this.#connection.notify("chat.stop"); // That was during the prefill.
      turn.reply.finish(await result, turn.wasInterrupted);
      const wasReadAloud = turn.speak && !speaking.problem;
      if (!wasReadAloud && !turn.wasInterrupted) setText(byId("chat-spoken"), turn.reply.spoken);
    } catch (error) {
      if (!turn.isSaved) this.#transcript.remove(...question);
      if (!turn.reply.text && !turn.reply.reasoning) this.#transcript.remove(turn.reply);
      if (!(turn.isSaved && error instanceof ConnectionLost)) this.#composer.restore(draft);
      this.#composer.showError(error.message);
    }
    speaking.end();
    this.#setTurn(null);
    markEnded();
    if (turn.isSaved && turn.chat.id === this.#chat.id && this.#connection.isOpen) this.#load();
  }

  #setTurn(turn) {
    (turn ?? this.#turn).reply.element.setAttribute("aria-busy", String(turn !== null));
    this.#turn = turn;
    this.#composer.update({ replying: turn !== null, speaking: Boolean(turn?.speak) });
    this.#voice.setReplying(turn !== null);
  }

  #extend(turn, { chat, text, reasoning = "", origin = null }) {
    if (!turn.isSaved) {
      turn.isSaved = true;
      turn.chat.id = chat;
      this.#showAddress();
    }
    turn.reply.origin = origin;
    turn.reply.text += text;
    turn.reply.reasoning += reasoning;
    // The whole reply is parsed for each drawing, so a fast model must not cause one for each token.
    turn.redraw ??= setTimeout(() => {
      turn.redraw = null;
      if (turn === this.#turn) turn.reply.draw();
    }, REDRAW_PAUSE);
  }
}
