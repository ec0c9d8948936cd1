// The chat's voice controls: the microphone button, the two switches, and the line that says what is happening.

import { byId, html, isAvailable, setAvailable, setText } from "../lib/dom.js";
import { keep, recall } from "../lib/kept.js";
import { Listening } from "./listening.js";
import { Speaking } from "./speaking.js";

const LANGUAGE = "speech-language";
const QUIETEST_DECIBELS = -60;

/** The tone and the words for each state. */
const STATES = new Map([
  ["off", ["", ""]],
  ["hidden", ["", "Paused while this tab is hidden"]],
  ["offline", ["bad", "Paused until the server is back"]],
  ["starting", ["warn", "Waiting for the microphone"]],
  ["loading", ["warn", "Loading the speech model. The first time takes minutes"]],
  ["loading-voice", ["warn", "Loading the voice"]],
  ["listening", ["good", "Listening"]],
  ["hearing", ["good", "Hearing you"]],
  ["transcribing", ["warn", "Transcribing"]],
  ["thinking", ["warn", "Thinking"]],
  ["speaking", ["good", "Speaking"]],
]);
/** A screen reader that told of these would talk over the user or the reply. */
const UNANNOUNCED = new Set(["hearing", "transcribing", "thinking", "speaking"]);

function languageOptions() {
  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const codes = new Set([...navigator.languages.map((tag) => tag.split("-")[0]), "en"]);
  return [...codes].map((code) => html("option", { value: code }, names.of(code)));
}

export class VoiceControls {
  speaking;
  #listening;
  #chat;
  #offered = { listens: false, speaks: false };
  #isReplying = false;
  #guess = "";

  /** The chat is told to `interrupt()` its reply, to `expect(text)` a likely message, and to `say(text)` a sure one. */
  constructor(connection, chat) {
    this.#chat = chat;
    this.speaking = new Speaking(connection, () => this.#draw());
    this.#listening = new Listening(connection, {
      onChange: () => this.#draw(),
      onEvent: (type, text) => this.#follow(type, text),
      onLevel: (peak) => byId("voice-level").style.setProperty("--level", levelOf(peak)),
    });
    connection.on("open", async () => {
      const offered = (this.#offered = await connection.request("voice.info").catch(() => this.#offered));
      if (!offered.listens) this.#listening.stop();
      if (!offered.speaks && this.speaking.isOn) this.speaking.set(false);
      this.#draw();
    });
    connection.on("status", ({ ready }) => this.#setAvailable(ready));
    connection.on("close", () => this.#setAvailable(false));
    this.#setAvailable(false);
    this.#listenToButtons();
  }

  setReplying(isReplying) {
    this.#isReplying = isReplying;
    this.#draw();
  }

  #setAvailable(isReady) {
    for (const id of ["microphone", "hands-free"]) setAvailable(byId(id), isReady);
  }

  #listenToButtons() {
    const listening = this.#listening;
    byId("microphone").addEventListener("click", () => {
      if (listening.mode === "once") listening.finish();
      else if (listening.mode) listening.stop();
      else this.#start("once");
    });
    byId("hands-free").addEventListener("click", () => {
      if (listening.mode === "hands-free") listening.stop();
      else this.#start("hands-free");
    });
    byId("read-aloud").addEventListener("click", () => this.speaking.set(!this.speaking.isOn));
    byId("chat-main").addEventListener("keydown", ({ key }) => {
      if (key === "Escape" && listening.mode && !this.#isReplying) listening.stop();
    });
    const language = byId("voice-language");
    language.append(...languageOptions());
    language.value = recall(LANGUAGE, "");
    listening.language = language.value || null;
    language.addEventListener("change", () => {
      keep(LANGUAGE, language.value);
      listening.language = language.value || null;
      if (listening.mode) listening.start(listening.mode);
    });
  }

  #start(mode) {
    if (!isAvailable(byId("microphone"))) return;
    if (this.#offered.speaks) this.speaking.player.prepare();
    this.#listening.start(mode);
  }

  /** Words end the reply. Any other sound, such as a cough, only pauses it. */
  #follow(type, text) {
    if (type === "voice.ready" && this.#offered.speaks) this.speaking.turnOnByDefault();
    if (type === "voice.ready" && this.#listening.mode === "once") this.#chat.interrupt();
    this.#guess = type === "voice.guess" ? text : "";
    if (text) this.#chat.interrupt();
    if (text && type === "voice.guess") this.#chat.expect(text);
    if (text && type === "voice.heard") this.#chat.say(text);
    this.#draw();
  }

  get #state() {
    const { state } = this.#listening;
    if (state === "hearing" || state === "transcribing") return state;
    if (this.speaking.isSpeaking) return "speaking";
    if (state !== "off" && state !== "listening") return state;
    if (this.speaking.isLoading && this.speaking.isOn && (state === "off" || this.#isReplying)) return "loading-voice";
    return this.#isReplying && (state === "listening" || this.speaking.isOn) ? "thinking" : state;
  }

  #draw() {
    const { mode, microphone, problem } = this.#listening;
    const state = this.#state;
    const [tone, words] = STATES.get(state);
    const isUsersTurn = state === "hearing" || state === "transcribing";
    if (this.speaking.player.isPaused !== isUsersTurn) this.speaking.player.setPaused(isUsersTurn);

    byId("voice-bar").hidden = !this.#offered.listens && !this.#offered.speaks;
    byId("microphone").hidden = byId("hands-free").hidden = !this.#offered.listens;
    byId("read-aloud").hidden = !this.#offered.speaks;
    byId("microphone").setAttribute("aria-pressed", String(mode !== null));
    byId("hands-free").setAttribute("aria-pressed", String(mode === "hands-free"));
    byId("read-aloud").setAttribute("aria-pressed", String(this.speaking.isOn));
    byId("microphone-on").hidden = byId("voice-level").hidden = !microphone;

    byId("voice-status").hidden = state === "off";
    byId("voice-state").className = `state ${tone}`;
    setText(byId("voice-state"), words);
    setText(byId("voice-guess"), isUsersTurn ? this.#guess : "");
    if (!UNANNOUNCED.has(state)) setText(byId("voice-announcement"), words);
    setText(byId("voice-problem"), [problem, this.speaking.problem].filter(Boolean).join(" "));
  }
}

function levelOf(peak) {
  return Math.max(0, 1 - (20 * Math.log10(peak)) / QUIETEST_DECIBELS);
}
