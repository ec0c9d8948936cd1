// The Graph view: the drawing, the chosen node's parameters, and saving them.

import { byId, isAvailable, KeyedList, setAvailable, setText } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { Drawing } from "./drawing.js";
import { Inspector } from "./inspector.js";

export class GraphView {
  topics = ["graph"];
  #connection;
  #drawing = new Drawing(byId("drawing"), (name) => this.#select(name));
  /** An inspector for each node, hidden unless chosen, so that an unfinished edit survives a look at another node. */
  #inspectors;
  #graph = null;
  #selected = null;

  constructor(connection) {
    this.#connection = connection;
    this.#inspectors = new KeyedList(byId("inspector"), (name) => new Inspector(connection, name));
    connection.on("graph", (graph) => {
      // A source is never busy, and a quick node is seldom caught at it.
      for (const node of graph.nodes) if (node.state === "idle" && node.rate > 0) node.state = "active";
      this.#graph = graph;
      this.refresh();
    });
    byId("graph-save").addEventListener("click", () => isAvailable(byId("graph-save")) && this.#save());
  }

  refresh() {
    // The default graph comes only with the model, so until then its absence means nothing.
    if (!this.#graph || byId("graph").hidden || (this.#graph.file === null && !this.#connection.isReady)) return;
    const { file, unsaved, nodes, edges } = this.#graph;
    byId("graph-loading").hidden = nodes.length > 0 || file === null;
    byId("graph-empty").hidden = file !== null;
    byId("graph-body").hidden = nodes.length === 0;
    if (nodes.length === 0) return;

    setText(byId("graph-file"), file ?? "");
    setText(byId("graph-summary"), `${count(nodes.length, "node")} · ${count(edges.length, "edge")}`);
    setText(byId("graph-saved"), unsaved ? "Unsaved changes" : "Saved");
    byId("graph-saved").classList.toggle("warn", unsaved);
    setAvailable(byId("graph-save"), unsaved);

    if (!nodes.some((node) => node.name === this.#selected)) {
      this.#selected = (nodes.find((node) => Object.keys(node.parameters).length) ?? nodes[0]).name;
    }
    this.#drawing.update(this.#graph, this.#selected);
    this.#inspectors.setKeys(nodes.map((node) => node.name));
    for (const node of nodes) {
      const inspector = this.#inspectors.get(node.name);
      inspector.element.hidden = node.name !== this.#selected;
      inspector.show(node, edges.filter((edge) => edge.to === node.name));
    }
  }

  #select(name) {
    this.#selected = name;
    this.refresh();
    // On a phone the inspector lies below the drawing.
    this.#inspectors.get(name).element.firstChild.scrollIntoView({ block: "nearest" });
  }

  async #save() {
    setText(byId("graph-error"), "");
    await this.#connection.request("graph.save").catch((error) => setText(byId("graph-error"), error.message));
  }
}
