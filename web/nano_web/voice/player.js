// Plays the pieces of a spoken reply without gaps, and knows how much of them has been heard.

import { decodeSamples, FULL_SCALE } from "./pcm.js";

const RATE = 24000;
/** The samples between now and the start of a sound, so that its beginning is not in the past when it is scheduled. */
const HEAD_START = 0.04 * RATE;
/** The milliseconds for which a room, or a wireless speaker, may go on after the last sample. */
const ECHO_TAIL = 500;

export class Player {
  isPaused = false;
  #context = null;
  #pieces = [];
  #nextSample = 0;
  #audibleAt = -Infinity;

  /** Browsers start sound only after a click or a key, so the first call must follow one. */
  prepare() {
    this.#context ??= new AudioContext({ sampleRate: RATE });
  }

  get isRunning() {
    return this.#context?.state === "running";
  }

  /** The seconds that have left the speaker since the last `stop`. */
  get position() {
    const now = this.#now;
    return this.#pieces.reduce((sum, { start, duration }) => sum + Math.max(0, Math.min(now - start, duration)), 0);
  }

  /** Whether the microphone may be picking this sound up. It must be asked often while that matters. */
  get isAudible() {
    if (!this.isPaused && this.#now < this.#nextSample / RATE) this.#audibleAt = performance.now();
    return performance.now() - this.#audibleAt < ECHO_TAIL;
  }

  get #now() {
    return this.#context ? Math.max(0, this.#context.currentTime - (this.#context.outputLatency ?? 0)) : 0;
  }

  play(sound) {
    const context = this.#context;
    const samples = Float32Array.from(decodeSamples(sound), (sample) => sample / FULL_SCALE);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(samples, 0);
    const first = Math.max(this.#nextSample, Math.ceil(context.currentTime * RATE) + HEAD_START);
    const node = new AudioBufferSourceNode(context, { buffer });
    const piece = { node, start: first / RATE, duration: buffer.duration };
    node.onended = () => (piece.node = null);
    node.connect(context.destination);
    node.start(piece.start);
    this.#pieces.push(piece);
    this.#nextSample = first + samples.length;
    if (!this.isPaused) context.resume();
  }

  setPaused(isPaused) {
    this.isPaused = isPaused;
    if (isPaused) this.#context?.suspend();
    else if (this.#pieces.length) this.#context.resume();
  }

  /** Drops all sound, and lets the sound device sleep. */
  stop() {
    for (const { node } of this.#pieces) node?.disconnect();
    this.#pieces = [];
    this.#nextSample = 0;
    this.#context?.suspend();
  }
}
