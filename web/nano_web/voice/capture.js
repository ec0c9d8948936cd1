// An AudioWorklet that turns the microphone's sound, at any rate, into pieces of 16-bit samples at the server's rate.

class Capture extends AudioWorkletProcessor {
  #step;
  #piece;
  #filled = 0;
  #previous = 0;
  /** Where the next sample lies after the previous input sample, in input samples. */
  #offset = 0;

  constructor({ processorOptions: { rate, pieceLength } }) {
    super();
    this.#step = sampleRate / rate;
    this.#piece = new Int16Array(pieceLength);
  }

  /** Interpolates between neighbours. A low-pass filter has removed what the lower rate cannot hold. */
  process([[samples = []]]) {
    for (const sample of samples) {
      for (; this.#offset < 1; this.#offset += this.#step) {
        this.#add(this.#previous + (sample - this.#previous) * this.#offset);
      }
      this.#offset -= 1;
      this.#previous = sample;
    }
    return true;
  }

  #add(sample) {
    this.#piece[this.#filled++] = Math.round(Math.max(-1, Math.min(1, sample)) * 32767);
    if (this.#filled < this.#piece.length) return;
    this.port.postMessage(this.#piece);
    this.#filled = 0;
  }
}

registerProcessor("capture", Capture);
