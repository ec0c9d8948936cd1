// Streams the microphone to the server for one turn or hands-free, and follows what the server hears.

import { ConnectionLost } from "../lib/connection.js";
import { Microphone, PIECE_SECONDS } from "./microphone.js";
import { encodeSamples, FULL_SCALE } from "./pcm.js";

/** The seconds of sound that the server may leave unanswered. Later than that, a conversation makes no sense. */
const LONGEST_LAG = 5;
/** The seconds for which a single turn waits for speech. */
const LONGEST_WAIT = 10;

const NOTHING_HEARD = "No words were heard. Check that the right microphone is chosen, and not muted.";
const TOO_SLOW = "The connection is too slow for speech, so the microphone was turned off.";
const UNPLUGGED = "The microphone was disconnected.";
const CUT_OFF = "The connection was lost, so the microphone was turned off.";

export class Listening {
  /** What the user asked for: null, "once" or "hands-free". */
  mode = null;
  /** One of off, hidden, offline, starting, loading, listening, hearing and transcribing. */
  state = "off";
  problem = "";
  language = null;
  #connection;
  #listeners;
  /** One `voice.listen` request, with its microphone. It is replaced each time, so that late news can tell. */
  #session = null;

  /** `onLevel` gets a peak from 0 to 1. */
  constructor(connection, { onChange, onEvent, onLevel }) {
    this.#connection = connection;
    this.#listeners = { onChange, onEvent, onLevel };
    document.addEventListener("visibilitychange", () => this.#followCircumstances());
    connection.on("open", () => this.#followCircumstances());
    connection.on("close", () => this.#followCircumstances());
  }

  get microphone() {
    return this.#session?.microphone ?? null;
  }

  start(mode) {
    this.#endSession();
    this.mode = mode;
    this.problem = "";
    this.#followCircumstances();
  }

  stop(problem = "") {
    this.#endSession();
    this.mode = null;
    this.problem = problem;
    this.#setState("off");
  }

  /** Ends a single turn now, without waiting for a silence. */
  finish() {
    if (this.state === "transcribing") return;
    if (this.state !== "listening" && this.state !== "hearing") return this.stop();
    this.#closeMicrophone();
    this.#connection.notify("voice.finish");
    this.#setState("transcribing");
  }

  #setState(state) {
    this.state = state;
    this.#listeners.onChange();
  }

  /** Nobody is listened to by a page that they cannot see. Hands-free comes back by itself, and a single turn ends. */
  #followCircumstances() {
    if (!this.mode) return;
    if (!document.hidden && this.#connection.isOpen) return void (this.#session ?? this.#listen());
    if (this.mode === "once") return this.stop(document.hidden ? "" : CUT_OFF);
    this.#endSession();
    this.#setState(document.hidden ? "hidden" : "offline");
  }

  #closeMicrophone() {
    this.#session.microphone?.close();
    this.#session.microphone = null;
    this.#listeners.onLevel(0);
  }

  #endSession() {
    if (!this.#session) return;
    this.#closeMicrophone();
    if (this.#session.wasRequested) this.#connection.notify("voice.stop");
    this.#session = null;
  }

  /** The microphone comes first, so that a refusal costs the server no model. */
  async #listen() {
    const session = (this.#session = { microphone: null, wasRequested: false, lag: 0, waited: 0 });
    this.#setState("starting");
    await this.#openMicrophone(session);
    if (session !== this.#session) return;
    session.wasRequested = true;
    const receive = (event) => session === this.#session && this.#receive(session, event);
    try {
      await this.#connection.request("voice.listen", { language: this.language }, receive);
      if (session === this.#session) this.stop(NOTHING_HEARD); // It was finished before any speech.
    } catch (error) {
      this.#fail(session, error);
    }
  }

  /** A lost connection is left to `followCircumstances`. */
  #fail(session, error) {
    if (session === this.#session && !(error instanceof ConnectionLost)) this.stop(error.message);
  }

  async #openMicrophone(session) {
    session.microphone = new Microphone();
    try {
      await session.microphone.open((heard, played) => this.#send(session, heard, played), () => this.stop(UNPLUGGED));
    } catch (error) {
      this.#fail(session, error);
    }
  }

  async #receive(session, { type, text, problem }) {
    this.#listeners.onEvent(type, text);
    if (type === "voice.loading") {
      this.#closeMicrophone(); // A first load can take minutes.
      this.#setState("loading");
    } else if (type === "voice.ready") {
      if (!session.microphone) await this.#openMicrophone(session);
      if (session !== this.#session) return;
      this.#setState("listening");
    } else if (type === "voice.speech") {
      if (session.microphone) this.#setState("hearing");
    } else if (type === "voice.heard") {
      this.problem = problem ?? "";
      if (this.mode === "once") this.stop(problem ?? (text ? "" : NOTHING_HEARD));
      else this.#setState("listening");
    }
  }

  async #send(session, heard, played) {
    if (!session.wasRequested) return;
    this.#listeners.onLevel(Math.max(...heard.map(Math.abs)) / FULL_SCALE);
    session.waited += PIECE_SECONDS;
    session.lag += PIECE_SECONDS;
    if (session.lag > LONGEST_LAG) return this.stop(TOO_SLOW);
    if (this.mode === "once" && this.state === "listening" && session.waited > LONGEST_WAIT) {
      return this.stop(NOTHING_HEARD);
    }
    try {
      const echo = played.some(Boolean) ? { played: encodeSamples(played) } : {};
      await this.#connection.request("voice.sound", { sound: encodeSamples(heard), ...echo });
      session.lag -= PIECE_SECONDS;
    } catch (error) {
      this.#fail(session, error);
    }
  }
}
