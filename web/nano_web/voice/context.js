// The page's one AudioContext. The microphone and the speaker share its clock, so that an echo keeps its delay.

let shared = null;
const users = new Set();

/**
 * Returns the `context`, and the `speaker` node that all sound is played through.
 * The context keeps the device's own rate, since not every browser connects a microphone to one at another.
 */
export function sharedAudio() {
  if (shared) return shared;
  const context = new AudioContext({ latencyHint: "playback" });
  const speaker = new GainNode(context, { channelCount: 1, channelCountMode: "explicit" });
  speaker.connect(context.destination);
  return (shared = { context, speaker });
}

export function keepAwake(user) {
  users.add(user);
  sharedAudio().context.resume();
}

/** Lets the sound device sleep, unless it has another user. */
export function letSleep(user) {
  users.delete(user);
  if (!users.size) shared?.context.suspend();
}

/** The resonances, in decibels, of the three stages of a sixth-order Butterworth filter. */
const FILTER_STAGES = [-5.72, -3.01, 5.72];

/** Returns a node that gives the sound of `node` without what lies above `frequency`. */
export function lowPass(node, frequency) {
  const { context } = node;
  if (2 * frequency >= context.sampleRate) return node;
  return FILTER_STAGES.reduce((last, Q) => last.connect(new BiquadFilterNode(context, { frequency, Q })), node);
}
