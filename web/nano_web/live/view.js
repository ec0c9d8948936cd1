// The Live view: passes the server's pushes to the cameras' cards, the rules, the incidents and the question forms.

import { byId, KeyedList, setText } from "../lib/dom.js";
import { CameraCard } from "./camera.js";
import { IncidentPage } from "./incident.js";
import { addressOf } from "./incident-text.js";
import { IncidentList } from "./incidents.js";
import { QuestionsForm } from "./questions.js";
import { RulesPanel } from "./rules.js";
import { Search } from "./search.js";
import { Timeline } from "./timeline.js";

/** Other processes may write to the store too, and the server does not hear of that. */
const POLL_INTERVAL = 15000;

const incidentInAddress = () => /^#live\/incident\/([^/]+)/.exec(location.hash)?.[1] ?? null;

export class LiveView {
  // The prompts are a node's parameters, which come with the graph.
  topics = ["live", "graph"];
  #connection;
  #cameras;
  #questions;
  #timeline;
  #rules;
  #incidents;
  #incident;
  #parameters = new Map();
  /** The latest `rules` push. After a lost connection it is not current until the next one. */
  #alerts = null;
  #hasListing = false;
  /** How far the view was scrolled when an incident was opened. */
  #scrolled = 0;

  constructor(connection) {
    this.#connection = connection;
    this.#cameras = new KeyedList(byId("cameras"), (name) => new CameraCard(connection, name));
    this.#questions = new KeyedList(byId("questions"), (node) => new QuestionsForm(connection, node));
    this.#rules = new KeyedList(byId("rules"), (node) => new RulesPanel(connection, node, this));
    this.#incidents = new IncidentList(connection, () => this.#showParts());
    this.#incident = new IncidentPage(connection, this.#incidents, {
      moveTo: (id) => this.#moveToIncident(id),
      leave: () => (history.state?.isAfterList ? history.back() : location.assign("#live")),
    });
    this.#timeline = new Timeline(connection);
    new Search(connection);
    connection.on("cameras", (listing) => this.#showCameras(listing));
    connection.on("frame", ({ camera, image }) => this.#cameras.get(camera)?.showFrame(image));
    connection.on("boxes", (boxes) => this.#cameras.get(boxes.camera)?.showDetections(boxes));
    connection.on("answer", ({ camera, node, answer }) => {
      this.#cameras.get(camera)?.showAnswer(node, answer, this.#questions.parts.has(node));
    });
    connection.on("rules", (alerts) => this.#showRules({ ...alerts, isCurrent: true }));
    connection.on("incidents", () => this.#refreshIncidents());
    connection.on("graph", ({ nodes }) => {
      this.#parameters = new Map(nodes.map((node) => [node.name, node.parameters]));
      this.#showQuestions();
    });
    connection.on("close", () => {
      for (const card of this.#cameras.parts.values()) card.update({ state: "unknown", problem: null });
      this.#alerts &&= { ...this.#alerts, isCurrent: false };
      this.#showRules(this.#alerts);
    });
    setInterval(() => document.hidden || byId("live").hidden || this.#refreshIncidents(), POLL_INTERVAL);
    addEventListener("hashchange", ({ oldURL }) => this.#followAddress(new URL(oldURL).hash));
    this.#followAddress("");
  }

  refresh() {
    if (this.#connection.isReady) this.#timeline.refresh();
    this.#refreshIncidents();
  }

  // What the rules' panels call

  /** Resolves with the points that the user draws on a camera's picture, or with null. */
  async draw(camera, kind) {
    const card = this.#cameras.get(camera);
    if (!card?.hasPicture) throw new Error(`${camera} has no picture yet. Points can be typed under More.`);
    this.stopDrawing();
    return card.sketch.ask(kind);
  }

  isLive(camera) {
    return Boolean(this.#cameras.get(camera)?.isLive);
  }

  stopDrawing() {
    for (const card of this.#cameras.parts.values()) card.sketch.cancel();
  }

  redraw() {
    const happening = new Set();
    for (const [camera, card] of this.#cameras.parts) {
      const marks = [...this.#rules.parts.values()].map((panel) => panel.marksOn(camera));
      const all = (key) => marks.flatMap((each) => each[key]);
      card.showRules({ regions: all("regions"), boxes: all("boxes"), incidents: all("incidents") });
      for (const { id } of all("incidents")) happening.add(id);
    }
    const rules = (this.#alerts?.nodes ?? []).flatMap(({ node, rules }) => rules.map((rule) => ({ ...rule, node })));
    this.#incidents.showRules(happening, rules.length > 0);
    this.#incident.showRules(happening, rules);
  }

  #refreshIncidents() {
    if (!this.#connection.isReady) return;
    this.#incidents.refresh();
    this.#incident.refresh();
  }

  #followAddress(earlierAddress) {
    const [earlier, id] = [this.#incident.id, incidentInAddress()];
    // A new entry of the browser's history notes whether Back leads from it to the list.
    if (id !== null && !history.state) history.replaceState({ isAfterList: earlierAddress === "#live" }, "");
    if (id === earlier) return;
    if (earlier === null) this.#scrolled = byId("live").scrollTop;
    this.#incident.open(id);
    byId("live-home").hidden = id !== null;
    byId("live").scrollTop = id === null ? this.#scrolled : 0;
    if (id === null) this.#incidents.focusOn(earlier);
    else if (earlier === null) byId("incident-back").focus();
  }

  #moveToIncident(id) {
    history.replaceState(history.state, "", addressOf(id));
    this.#followAddress("");
    this.#incident.refresh();
  }

  #showCameras({ cameras, queries }) {
    // A server that is still loading has no cameras yet, which must not turn the webcam off.
    if (!this.#connection.isReady) return;
    const names = cameras.map((camera) => camera.name);
    for (const [name, card] of this.#cameras.parts) if (!names.includes(name)) card.close();
    this.#cameras.setKeys(names);
    for (const camera of cameras) this.#cameras.get(camera.name).update(camera);
    this.#questions.setKeys(queries);
    this.#showQuestions();
    this.#hasListing = true;
    byId("no-browser-camera").hidden = cameras.some((camera) => camera.browser);
    this.#showRules(this.#alerts);
  }

  #showRules(alerts) {
    this.#alerts = alerts;
    const nodes = alerts?.nodes ?? [];
    this.#rules.setKeys(nodes.map(({ node }) => node));
    for (const node of nodes) this.#rules.get(node.node).update(node, alerts);
    this.redraw();
    this.#showParts();
  }

  #showParts() {
    const cameras = [...this.#cameras.parts.keys()];
    const hasAlerts = this.#rules.parts.size > 0;
    byId("live-loading").hidden = this.#hasListing;
    byId("live-empty").hidden = !this.#hasListing || cameras.length > 0 || this.#incidents.hasContent;
    byId("live-body").hidden = cameras.length === 0 && !this.#incidents.hasContent;
    for (const id of ["live-now", "live-side", "history"]) byId(id).hidden = cameras.length === 0;
    byId("incidents").hidden = !hasAlerts && !this.#incidents.hasContent;
    byId("no-alerts").hidden = hasAlerts || !this.#alerts;
    setText(byId("no-alerts-file"), this.#alerts?.file ?? "the graph file");
    setText(byId("no-alerts-edges"), cameras.map((camera) => `- ${camera} -> alerts`).join("\n"));
    if (this.#incident.id) this.#incident.show();
  }

  #showQuestions() {
    for (const [node, form] of this.#questions.parts) {
      if (this.#parameters.has(node)) form.update(this.#parameters.get(node));
    }
    const isStillAsked = (node, prompt) => [this.#parameters.get(node)?.prompts ?? prompt].flat().includes(prompt);
    for (const card of this.#cameras.parts.values()) card.keepAnswers(isStillAsked);
  }
}
