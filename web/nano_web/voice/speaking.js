// Spoken replies: whether they are wanted, loading the voice, and playing the reply that is under way.

import { ConnectionLost } from "../lib/connection.js";
import { keep, recall } from "../lib/kept.js";
import { Player } from "./player.js";

const CHOICE = "speak-replies";
const REPORT_PAUSE = 100;

export class Speaking {
  player = new Player();
  isLoading = false;
  /** Whether the reply that is under way has begun to sound. */
  isSpeaking = false;
  problem = "";
  /** It is null until the user chooses, or first speaks. */
  #choice = recall(CHOICE, null);
  #connection;
  #onChange;
  #reporting = null;

  constructor(connection, onChange) {
    this.#connection = connection;
    this.#onChange = onChange;
  }

  get isOn() {
    return this.#choice === true;
  }

  /** Whether the reply that is under way is to be heard. */
  get isActive() {
    return this.#reporting !== null;
  }

  set(isOn) {
    this.#choice = isOn;
    keep(CHOICE, isOn);
    this.problem = "";
    if (isOn) this.#load();
    else this.silence();
    this.#onChange();
  }

  /** Who speaks to the chat hears its replies, unless they have turned that off. */
  turnOnByDefault() {
    if (this.#choice !== false) this.set(true);
  }

  /** Gets ready for a reply, and returns whether to ask for its sound. */
  begin() {
    if (!this.isOn) return false;
    this.player.prepare();
    this.problem = "";
    this.#reporting = setInterval(() => this.#report(), REPORT_PAUSE);
    this.#onChange();
    return true;
  }

  /** Takes the pushes of a `chat.send` that are about its sound. */
  receive({ type, sound, message }) {
    if (!this.isActive) return;
    if (type === "chat.mute") {
      this.problem = `This reply is not read aloud. ${message}`;
      this.end();
    } else if (type === "chat.sound") {
      this.player.play(sound);
      this.isSpeaking = true;
      this.#onChange();
    }
  }

  /** Stops the sound, and returns the seconds of it that were heard, or undefined if the reply is not being spoken. */
  end() {
    if (!this.isActive) return undefined;
    const heard = this.player.position;
    clearInterval(this.#reporting);
    this.#reporting = null;
    this.player.stop();
    this.isSpeaking = false;
    this.#onChange();
    return heard;
  }

  /** Stops the sound, and lets the text go on. */
  silence() {
    if (this.end() !== undefined) this.#connection.notify("chat.silence");
  }

  /** A browser that refuses to play reports nothing, and the server then gives up on the sound. */
  #report() {
    const { isRunning, isPaused, position } = this.player;
    if (this.isSpeaking && (isRunning || isPaused)) this.#connection.notify("chat.played", { seconds: position });
  }

  async #load() {
    this.player.prepare();
    if (this.isLoading) return;
    try {
      await this.#connection.request("voice.load", {}, () => {
        this.isLoading = true;
        this.#onChange();
      });
    } catch (error) {
      if (!(error instanceof ConnectionLost) && this.isOn) {
        this.#choice = null;
        keep(CHOICE, null);
        this.problem = `Replies are not read aloud. ${error.message}`;
      }
    }
    this.isLoading = false;
    this.#onChange();
  }
}
