// An AudioWorklet that turns two channels, at any rate, into pieces of 16-bit samples at the server's rate.
// The first is what the microphone heard, and the second is what the page played at the same moment.

class Capture extends AudioWorkletProcessor {
  #step;
  #pieces;
  #filled = 0;
  #previous = [0, 0];
  /** Where the next sample lies after the previous input sample, in input samples. */
  #offset = 0;
  #isClosed = false;

  constructor({ processorOptions: { rate, pieceLength } }) {
    super();
    this.#step = sampleRate / rate;
    this.#pieces = [new Int16Array(pieceLength), new Int16Array(pieceLength)];
    this.port.onmessage = () => (this.#isClosed = true);
  }

  process([channels]) {
    for (let index = 0; index < channels[0]?.length; index++) {
      for (; this.#offset < 1; this.#offset += this.#step) this.#add(channels, index);
      this.#offset -= 1;
      this.#previous[0] = channels[0][index];
      this.#previous[1] = channels[1][index];
    }
    return !this.#isClosed;
  }

  /** Interpolates between neighbours. A low-pass filter has removed what the lower rate cannot hold. */
  #add(channels, index) {
    for (let channel = 0; channel < channels.length; channel++) {
      const previous = this.#previous[channel];
      const sample = previous + (channels[channel][index] - previous) * this.#offset;
      this.#pieces[channel][this.#filled] = Math.round(Math.max(-1, Math.min(1, sample)) * 32767);
    }
    if (++this.#filled < this.#pieces[0].length) return;
    this.port.postMessage(this.#pieces);
    this.#filled = 0;
  }
}

registerProcessor("capture", Capture);
