// This browser's microphone, as pieces of sound for the server, each with what the page played meanwhile.

import { keepAwake, letSleep, lowPass, sharedAudio } from "./context.js";

const RATE = 16000;
const PIECE_LENGTH = 1024;
export const PIECE_SECONDS = PIECE_LENGTH / RATE;
const CUTOFF = 7000;
/** The server cancels the echo, and can predict it only in sound that the browser has left as it was. */
const CONSTRAINTS = {
  audio: { channelCount: 1, echoCancellation: false, noiseSuppression: false, autoGainControl: false },
};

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
  #stream = null;
  #disconnect = null;
  #isClosed = false;

  /** Rejects with a sentence for the user. `onPiece` gets `heard` and `played`, and `onLost` tells of an unplugging. */
  async open(onPiece, onLost) {
    if (obstacle()) throw new Error(obstacle());
    try {
      this.#stream = await navigator.mediaDevices.getUserMedia(CONSTRAINTS);
      if (this.#isClosed) return this.close(); // It was closed while the browser asked for permission.
      const [track] = this.#stream.getAudioTracks();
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
    this.#disconnect?.();
    this.#stream = this.#disconnect = null;
    letSleep(this);
  }

  async #capture(onPiece) {
    const { context, speaker } = sharedAudio();
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    if (this.#isClosed) return;
    const capture = new AudioWorkletNode(context, "capture", {
      channelCount: 2,
      channelCountMode: "explicit",
      processorOptions: { rate: RATE, pieceLength: PIECE_LENGTH },
    });
    capture.port.onmessage = ({ data: [heard, played] }) => this.#isClosed || onPiece(heard, played);
    const source = context.createMediaStreamSource(this.#stream);
    const both = new ChannelMergerNode(context, { numberOfInputs: 2 });
    source.connect(both, 0, 0);
    speaker.connect(both, 0, 1);
    lowPass(both, CUTOFF).connect(capture);
    capture.connect(context.destination); // Its output is silent, but only connected nodes must run.
    this.#disconnect = () => {
      source.disconnect();
      speaker.disconnect(both);
      capture.disconnect();
      capture.port.postMessage("close");
    };
    keepAwake(this);
  }
}
