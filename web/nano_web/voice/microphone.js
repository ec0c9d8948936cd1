// This browser's microphone, as pieces of sound for the server.

const RATE = 16000;
const PIECE_LENGTH = 1024;
export const PIECE_SECONDS = PIECE_LENGTH / RATE;
const CUTOFF = 7000;
/** The resonances, in decibels, of the three stages of a sixth-order Butterworth filter. */
const FILTER_STAGES = [-5.72, -3.01, 5.72];
const CONSTRAINTS = { audio: { channelCount: 1, echoCancellation: true, noiseSuppression: true } };

const EXPLANATIONS = new Map([
  ["NotAllowedError", "The browser was not allowed to use the microphone. Allow it in this site's settings."],
  ["NotFoundError", "This browser has no microphone. Connect one, and try again."],
  ["NotReadableError", "The microphone would not start. Another program may be using it."],
]);

function obstacle() {
  if (isSecureContext) return "";
  const port = location.port || 80;
  return (
    "Browsers offer the microphone only over HTTPS or on localhost. Start the server with --tls-cert and --tls-key, " +
    `or run “ssh -L 8050:localhost:${port} ${location.hostname}” and open http://localhost:8050.`
  );
}

export class Microphone {
  /** Whether the browser says that it removes the page's own sound from what it hears. It is null until open. */
  cancelsEcho = null;
  /** How often the page has heard itself all the same. */
  echoes = 0;
  #stream = null;
  #context = null;
  #isClosed = false;

  /** Rejects with a sentence for the user. `onPiece` gets an Int16Array, and `onLost` is called after an unplugging. */
  async open(onPiece, onLost) {
    if (obstacle()) throw new Error(obstacle());
    try {
      this.#stream = await navigator.mediaDevices.getUserMedia(CONSTRAINTS);
      if (this.#isClosed) return this.close(); // It was closed while the browser asked for permission.
      const [track] = this.#stream.getAudioTracks();
      this.cancelsEcho = Boolean(track.getSettings().echoCancellation);
      track.addEventListener("ended", onLost);
      await this.#capture(onPiece);
    } catch (error) {
      if (this.#isClosed) return;
      this.close();
      throw new Error(EXPLANATIONS.get(error.name) ?? `The microphone would not start: ${error.message}`);
    }
  }

  close() {
    this.#isClosed = true;
    for (const track of this.#stream?.getTracks() ?? []) track.stop();
    this.#context?.close();
    this.#stream = this.#context = null;
  }

  /** The context keeps the device's own rate, since not every browser connects a microphone to one at another. */
  async #capture(onPiece) {
    const context = (this.#context = new AudioContext());
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    if (this.#isClosed) return;
    const capture = new AudioWorkletNode(context, "capture", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { rate: RATE, pieceLength: PIECE_LENGTH },
    });
    capture.port.onmessage = ({ data }) => this.#isClosed || onPiece(data);
    const stages = context.sampleRate > RATE ? FILTER_STAGES : [];
    let last = context.createMediaStreamSource(this.#stream);
    for (const Q of stages) last = last.connect(new BiquadFilterNode(context, { frequency: CUTOFF, Q }));
    last.connect(capture).connect(context.destination); // Its output is silent, but only connected nodes must run.
  }
}
