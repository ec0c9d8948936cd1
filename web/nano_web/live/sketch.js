// Lets one draw a zone, a mask or a line on a camera's picture, by mouse or by touch.

import { html, isAvailable, setAvailable, setText } from "../lib/dom.js";
import { layer, place, shape } from "./overlay.js";
import { outline } from "./points.js";

const MOST_POINTS = 64;
const DRAG_PIXELS = 8;
const SNAP_PIXELS = 6;
const AREA = "Drag a rectangle, or tap each corner.";
const INSTRUCTIONS = {
  zone: `Draw the zone to watch. ${AREA}`,
  mask: `Draw the part to ignore. ${AREA}`,
  line: "Draw the line to count at. Drag it, or tap its two ends.",
};

/** A fraction of a side that is `length` pixels long. Close to an edge, it is the edge. */
function fraction(pixels, length) {
  if (pixels < SNAP_PIXELS) return 0;
  return pixels > length - SNAP_PIXELS ? 1 : Number((pixels / length).toFixed(3));
}

export class Sketch {
  #shapes = layer();
  #handles = html("div");
  #instruction = html("p", { class: "grow", role: "status" });
  #undo = html("button", { class: "button", click: () => this.#stepBack() }, "Undo");
  #done = html("button", { class: "button primary", click: () => this.#accept() }, "Done");
  #kind = null;
  #points = [];
  #history = [];
  /** The pointer that is down: its id, where it began, and the index of the point that it moves. */
  #drag = null;
  #resolve = null;

  constructor() {
    const keydown = (event) => this.#onKey(event);
    this.surface = html(
      "div",
      {
        class: "overlay sketch",
        role: "application",
        "aria-label": "Drawing. Enter finishes, Backspace undoes and Esc cancels.",
        tabindex: 0,
        hidden: true,
        pointerdown: (event) => this.#onDown(event),
        pointermove: (event) => this.#onMove(event),
        pointerup: (event) => this.#onUp(event),
        pointercancel: (event) => event.pointerId === this.#drag?.id && this.#stepBack(),
        keydown,
      },
      this.#shapes,
      this.#handles,
    );
    const cancel = html("button", { class: "button quiet", click: () => this.cancel() }, "Cancel");
    const buttons = html("div", { class: "row" }, cancel, this.#undo, this.#done);
    const bar = { class: "row end sketch-bar", role: "group", "aria-label": "Drawing tools", hidden: true, keydown };
    this.toolbar = html("div", bar, this.#instruction, buttons);
  }

  /** Resolves with the points of a "zone", a "mask" or a "line", or with null if the drawing is cancelled. */
  ask(kind) {
    this.cancel();
    this.#kind = kind;
    this.#history = [];
    this.#show([]);
    setText(this.#instruction, INSTRUCTIONS[kind]);
    this.surface.hidden = this.toolbar.hidden = false;
    this.surface.focus({ preventScroll: true });
    this.toolbar.scrollIntoView({ block: "nearest" });
    this.surface.scrollIntoView({ block: "nearest" });
    return new Promise((resolve) => (this.#resolve = resolve));
  }

  cancel() {
    this.#finish(null);
  }

  #finish(points) {
    this.surface.hidden = this.toolbar.hidden = true;
    this.#resolve?.(points);
    this.#resolve = this.#drag = null;
  }

  #accept() {
    if (isAvailable(this.#done)) this.#finish(this.#points);
  }

  #stepBack() {
    this.#drag = null;
    if (this.#history.length) this.#show(this.#history.pop());
  }

  #onKey(event) {
    const isUndo = event.key === "Backspace" || (event.key === "z" && (event.ctrlKey || event.metaKey));
    if (event.key === "Escape") this.cancel();
    else if (isUndo) this.#stepBack();
    else if (event.key === "Enter" && event.target === this.surface) this.#accept();
    else return;
    event.preventDefault();
  }

  #pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.surface.getBoundingClientRect();
    return [fraction(clientX - left, width), fraction(clientY - top, height)];
  }

  #onDown(event) {
    if (this.#drag || event.button !== 0) return;
    const handle = [...this.#handles.children].indexOf(event.target);
    const isFull = this.#points.length >= (this.#kind === "line" ? 2 : MOST_POINTS);
    const kept = isFull ? this.#points.slice(0, -1) : this.#points;
    const points = handle >= 0 ? this.#points : [...kept, this.#pointAt(event)];
    const index = handle >= 0 ? handle : points.length - 1;
    const isFirst = this.#points.length === 0;
    this.#drag = { id: event.pointerId, x: event.clientX, y: event.clientY, index, isFirst, isHandle: handle >= 0 };
    this.surface.setPointerCapture(event.pointerId);
    this.#history.push(this.#points);
    this.#show(points);
  }

  #onMove(event) {
    const drag = this.#drag;
    if (event.pointerId !== drag?.id) return;
    drag.hasMoved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > DRAG_PIXELS;
    if (!drag.hasMoved) return;
    const point = this.#pointAt(event);
    if (!drag.isFirst) return this.#show(this.#points.with(drag.index, point));
    const ends = [this.#points[0], point];
    this.#show(this.#kind === "line" ? ends : outline(ends));
  }

  #onUp(event) {
    const drag = this.#drag;
    if (event.pointerId !== drag?.id) return;
    this.#drag = null;
    if (drag.isHandle && !drag.hasMoved) this.#stepBack(); // A tap on a point changed nothing that could be undone.
  }

  #show(points) {
    this.#points = points;
    const isLine = this.#kind === "line";
    this.#shapes.replaceChildren(shape(isLine ? "polyline" : "polygon", `${this.#kind} ink-draft`, points));
    // A finger's events go on to the handle that it came down on, so the handles are moved and not made anew.
    while (this.#handles.children.length > points.length) this.#handles.lastChild.remove();
    while (this.#handles.children.length < points.length) this.#handles.append(html("span", { class: "handle" }));
    points.forEach((point, index) => place(this.#handles.children[index], point));
    setAvailable(this.#undo, this.#history.length > 0);
    setAvailable(this.#done, points.length >= (isLine ? 2 : 3));
  }
}
