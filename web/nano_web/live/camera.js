// One camera's card: its picture with zones and boxes, its state, its open incidents and its latest answers.

import { html, icon, KeyedList, setText } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { renderAnswer } from "./answer.js";
import { addressOf, clock } from "./incident-text.js";
import { describeCrossings, Overlay, Screen } from "./overlay.js";
import { Sketch } from "./sketch.js";
import { Webcam, WEBCAM_OBSTACLE } from "./webcam.js";

const MAX_ANSWERS = 32;
const STATES = {
  live: ["good", "Live"],
  waiting: ["warn", "Waiting"],
  idle: ["", "Idle"],
  off: ["", "Off"],
  ended: ["", "Ended"],
  down: ["bad", "Down"],
  unknown: ["", "Unknown"],
};

/** Rules and nodes that look for the same thing find it in the same place. The last of those boxes is kept. */
const distinct = (boxes) => [...new Map(boxes.map((each) => [`${each.label} ${each.box}`, each])).values()];

function openIncident(id) {
  const text = html("span", { class: "grow clip" });
  const link = html("a", { class: "row", href: addressOf(id) }, icon("bell"), text, html("span", {}, "View"));
  return { element: html("li", {}, link), text };
}

export class CameraCard {
  sketch = new Sketch();
  #screen = new Screen();
  #overlay = new Overlay();
  #image = html("img", { hidden: true });
  #invitation = html("p");
  #placeholder = html("div", { class: "placeholder" }, icon("live"), this.#invitation);
  #state = html("span", { class: "state" });
  #problem = html("p", { class: "notice", role: "alert" });
  #button = html("button", { class: "button", hidden: true, click: () => this.#toggleWebcam() });
  #incidents = new KeyedList(html("ul", { class: "open-incidents", "aria-live": "polite" }), openIncident);
  #list = new KeyedList(html("ul", { class: "answers" }), () => ({ element: html("li") }));
  #unanswered = html("p", { class: "unanswered muted", hidden: true }, "No answer yet");
  #answers = new Map();
  #camera = { state: "waiting" };
  /** The `regions` and `boxes` of each Detector node, and those of the rules. */
  #detectors = new Map();
  #rules = { regions: [], boxes: [] };
  #webcam;

  constructor(connection, name) {
    this.#webcam = new Webcam(connection, name, () => this.#draw());
    const { video } = this.#webcam;
    this.#image.alt = `The latest frame of ${name}`;
    this.#image.addEventListener("load", () => this.#fit());
    video.addEventListener("resize", () => this.#fit());
    this.#screen.stage.append(this.#image, video, this.#overlay.element, this.sketch.surface);
    this.#screen.element.append(this.#placeholder);
    this.element = html(
      "article",
      { class: "card camera", "aria-label": `Camera ${name}` },
      html("header", { class: "row" }, html("h2", { class: "clip" }, name), this.#state, this.#button),
      this.#screen.element,
      this.sketch.toolbar,
      this.#problem,
      this.#incidents.parent,
      this.#list.parent,
      this.#unanswered,
    );
  }

  get hasPicture() {
    return this.#webcam.isOn || this.#image.hasAttribute("src");
  }

  get isLive() {
    return this.#camera.state === "live";
  }

  update(changes) {
    this.#camera = { ...this.#camera, ...changes };
    if (changes.state === "unknown") this.#detectors.clear(); // The server may come back with another graph.
    this.#draw();
  }

  close() {
    this.#webcam.stop();
    this.sketch.cancel();
  }

  showFrame(image) {
    this.#image.src = image;
    this.#draw();
  }

  showDetections({ node, detections, zone, masks, line, crossings }) {
    const look = "ink-plain";
    const region = { name: node, zone, masks, line, counts: crossings && describeCrossings(crossings), look };
    this.#detectors.set(node, { regions: [region], boxes: detections.map((detection) => ({ ...detection, look })) });
    this.#draw();
  }

  /** Takes what the rules have on this camera: the regions and boxes to draw, and the incidents that are open. */
  showRules({ regions, boxes, incidents }) {
    this.#rules = { regions, boxes };
    this.#incidents.setKeys(incidents.map(({ id }) => id));
    for (const { id, rule, date } of incidents) setText(this.#incidents.get(id).text, `${rule}, since ${clock(date)}`);
    this.element.classList.toggle("alarmed", incidents.length > 0);
    this.#draw();
  }

  /** A node that asks fixed prompts has an answer to each. Any other has only its latest. */
  showAnswer(node, answer, hasFixedPrompts) {
    const key = JSON.stringify([node, hasFixedPrompts && answer.prompt]);
    this.#answers.set(key, { node, prompt: answer.prompt });
    this.#list.setKeys([...this.#answers.keys()]);
    const when = [moment(answer.time), answer.latency >= 0 && `took ${answer.latency.toFixed(1)} s`].filter(Boolean);
    const asked = html("p", { class: "asked muted" }, answer.prompt);
    const timing = html("p", { class: "hint" }, when.join(" · "));
    this.#list.get(key).element.replaceChildren(asked, ...renderAnswer(answer), timing);
    this.#draw();
  }

  keepAnswers(isStillAsked) {
    const kept = [...this.#answers].filter(([, { node, prompt }]) => isStillAsked(node, prompt));
    this.#answers = new Map(kept.slice(-MAX_ANSWERS));
    this.#list.setKeys(this.#answers.keys());
    this.#draw();
  }

  #toggleWebcam() {
    if (this.#webcam.isOn) this.#webcam.stop();
    else this.#webcam.start();
  }

  #fit() {
    const { isOn, video } = this.#webcam;
    if (isOn) this.#screen.fit(video.videoWidth, video.videoHeight);
    else this.#screen.fit(this.#image.naturalWidth, this.#image.naturalHeight);
  }

  #draw() {
    const { browser, problem, state, asked } = this.#camera;
    const { isOn } = this.#webcam;
    const { isLive } = this;
    this.#fit();
    this.#image.hidden = isOn || !this.hasPicture;
    this.#image.classList.toggle("stale", !isLive);
    this.#placeholder.hidden = this.hasPicture;
    this.#overlay.element.hidden = !this.hasPicture;
    const all = (key) => [...this.#detectors.values(), this.#rules].flatMap((marks) => marks[key]);
    this.#overlay.draw(all("regions"), isLive ? distinct(all("boxes")) : []);
    const waiting = state === "waiting" || isLive ? "Waiting for the first frame" : "No picture";
    setText(this.#invitation, browser ? "Start the webcam, and the model answers about what it sees." : waiting);
    const [tone, text] = STATES[isOn && state === "off" ? "waiting" : state] ?? STATES.unknown;
    this.#state.className = `state grow ${tone}`;
    setText(this.#state, text);
    setText(this.#problem, problem || this.#webcam.problem || (browser ? WEBCAM_OBSTACLE : ""));
    this.#unanswered.hidden = !asked || !isLive || this.#answers.size > 0;
    this.#button.hidden = !browser || Boolean(WEBCAM_OBSTACLE);
    this.#button.classList.toggle("primary", !isOn);
    setText(this.#button, isOn ? "Stop webcam" : "Start webcam");
  }
}
