// Draws zones, masks, lines and boxes over a picture. All is placed in percent, so it fits the picture at any size.

import { html, svg } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { outline } from "./points.js";

const COLOURS = 5;
/** A label's share of a small picture's height. */
const TAG_HEIGHT = 0.09;
const ARROWS = { up: "↑", down: "↓", left: "←", right: "→" };

export const colourOf = (index) => `ink-${index % COLOURS}`;

/** An SVG layer whose coordinates are fractions of the picture. */
export const layer = () => svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" });

export const shape = (tag, className, points) => svg(tag, { class: className, points: points.join(" ") });

export function place(element, [x, y]) {
  element.style.left = `${x * 100}%`;
  element.style.top = `${y * 100}%`;
  return element;
}

/** A label at a point. It lies on the side of that point where it stays within the picture. */
function tag(className, [x, y], text, prefersAbove) {
  const isAbove = prefersAbove ? y > TAG_HEIGHT : y > 1 - TAG_HEIGHT;
  const isLeftward = x > 0.7;
  const element = html("span", { class: `tag clip ${className}` }, text);
  element.style.translate = `${isLeftward ? "-100%" : "0"} ${isAbove ? "-100%" : "0"}`;
  element.style.maxWidth = `${(isLeftward ? x : 1 - x) * 100}%`;
  return place(element, [x, y]);
}

export const describeCrossings = (crossings) =>
  Object.entries(crossings).map(([direction, count]) => `${ARROWS[direction]} ${count}`).join("  ");

const topLeftOf = (points) => points.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));

function renderRegion({ name, zone, masks, line, counts, look }) {
  const parts = (masks ?? []).map((mask) => shape("polygon", `mask ${look}`, outline(mask)));
  if (zone) parts.push(shape("polygon", `zone ${look}`, outline(zone)));
  if (line) parts.push(shape("polyline", `line ${look}`, line));
  const text = [name, counts].filter(Boolean).join("  ");
  if (text && (line || zone)) parts.push(tag(look, topLeftOf(line ?? outline(zone)), text, Boolean(line)));
  return parts;
}

function renderBox({ label, score, track, box: [left, top, right, bottom], look }) {
  const text = [label, track != null && `#${track}`, percent(score)].filter(Boolean).join(" ");
  const wouldBeCovered = top <= TAG_HEIGHT && bottom < 3 * TAG_HEIGHT;
  const corner = [left > 0.7 ? right : left, wouldBeCovered ? bottom : top];
  const frame = shape("polygon", `box ${look}`, outline([[left, top], [right, bottom]]));
  return [frame, tag(look, corner, text, !wouldBeCovered)];
}

export class Overlay {
  #shapes = layer();
  #tags = html("div");
  #drawn = "";
  element = html("div", { class: "overlay" }, this.#shapes, this.#tags);

  /** Each region and box has a `look`, which is the names of its classes. */
  draw(regions, boxes = []) {
    const wanted = JSON.stringify([regions, boxes]);
    if (wanted === this.#drawn) return;
    this.#drawn = wanted;
    const surestOnTop = boxes.toSorted((one, other) => one.score - other.score);
    const parts = [...regions.flatMap(renderRegion), ...surestOnTop.flatMap(renderBox)];
    this.#shapes.replaceChildren(...parts.filter((part) => part instanceof SVGElement));
    this.#tags.replaceChildren(...parts.filter((part) => part instanceof HTMLElement));
  }
}

/** A black box with a `stage` in it that has exactly the shape of its picture, so that overlays line up. */
export class Screen {
  stage = html("div", { class: "stage" });
  element = html("div", { class: "screen" }, this.stage);

  fit(width, height) {
    if (width && height) this.element.style.setProperty("--ratio", width / height);
  }
}
