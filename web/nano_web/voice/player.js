// Plays the pieces of a spoken reply without gaps, and knows how much of them has been heard.

import { keepAwake, letSleep, lowPass, sharedAudio } from "./context.js";
import { decodeSamples, FULL_SCALE } from "./pcm.js";

const RATE = 24000;
/** A browser raises a buffer's rate crudely, which adds a hiss above this frequency. */
const CUTOFF = 10000;
/** The samples between now and the start of a sound, so that its beginning is not in the past when it is scheduled. */
const HEAD_START = 0.06 * RATE;

export class Player {
  isPaused = false;
  #context = null;
  #output = null;
  /** What has been scheduled since the last pause. */
  #pieces = [];
  /** The samples that wait for the end of a pause. The context cannot be suspended, since the microphone needs it. */
  #held = [];
  #secondsBeforePause = 0;
  #nextSample = 0;
  #lastValue = 0;

  /** Browsers start sound only after a click or a key, so the first call must follow one. */
  prepare() {
    if (this.#context) return;
    const { context, speaker } = sharedAudio();
    this.#context = context;
    this.#output = new GainNode(context);
    lowPass(this.#output, CUTOFF).connect(speaker);
  }

  get isRunning() {
    return this.#context?.state === "running";
  }

  /** The seconds that have left the speaker since the last `stop`. */
  get position() {
    const now = this.#context ? this.#context.currentTime - (this.#context.outputLatency ?? 0) : 0;
    return this.#pieces.reduce((sum, piece) => sum + samplesPlayed(piece, now) / RATE, this.#secondsBeforePause);
  }

  play(sound) {
    const samples = Float32Array.from(decodeSamples(sound), (sample) => sample / FULL_SCALE);
    keepAwake(this);
    if (this.isPaused) this.#held.push(samples);
    else this.#schedule(samples);
  }

  setPaused(isPaused) {
    this.isPaused = isPaused;
    if (!isPaused) return this.#held.splice(0).forEach((samples) => this.#schedule(samples));
    const now = this.#context?.currentTime;
    for (const piece of this.#unschedule()) {
      const played = samplesPlayed(piece, now);
      this.#secondsBeforePause += played / RATE;
      if (piece.samples && played < piece.length) this.#held.push(piece.samples.subarray(played));
    }
  }

  /** Drops all sound. */
  stop() {
    this.#unschedule();
    this.#held = [];
    this.#secondsBeforePause = 0;
    letSleep(this);
  }

  /** The buffer starts with the sample before, so that the browser can interpolate across the join without a click. */
  #schedule(samples) {
    const { length } = samples;
    const buffer = new AudioBuffer({ length: length + 1, sampleRate: RATE });
    buffer.copyToChannel(Float32Array.of(this.#lastValue), 0);
    buffer.copyToChannel(samples, 0, 1);
    const first = Math.max(this.#nextSample, Math.ceil(this.#context.currentTime * RATE) + HEAD_START);
    const node = new AudioBufferSourceNode(this.#context, { buffer });
    const piece = { node, samples, first, length };
    node.onended = () => (piece.node = piece.samples = null);
    node.connect(this.#output);
    node.start(first / RATE);
    node.stop((first + length) / RATE);
    this.#pieces.push(piece);
    this.#nextSample = first + length;
    this.#lastValue = samples.at(-1);
  }

  /** Silences the scheduled pieces, and returns them. */
  #unschedule() {
    for (const { node } of this.#pieces) node?.disconnect();
    this.#nextSample = this.#lastValue = 0;
    return this.#pieces.splice(0);
  }
}

function samplesPlayed({ first, length }, time) {
  return Math.max(0, Math.min(Math.round(time * RATE) - first, length));
}
