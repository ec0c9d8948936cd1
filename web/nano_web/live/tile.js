// A snapshot with a caption, for the timeline and for search results. It opens to show everything.

import { confirmDeletion, showDetails } from "../lib/dialogs.js";
import { html, icon, setText } from "../lib/dom.js";
import { asText, moment, sourceName } from "../lib/format.js";
import "./panels.js";

const MONTH = 30 * 86400;

/** A frame of a video file has only its place in the file, so it also gets the date on which it was stored. */
function when(time, date) {
  const isDate = Number.isFinite(time) && time >= MONTH;
  return isDate ? [moment(time)] : [date >= MONTH && moment(date), moment(time)];
}

/** `deletion` has the `question` to confirm, its `explanation`, and `run`, which returns a promise. */
function renderDeletion({ question, explanation, run }) {
  const error = html("div", { class: "notice grow", role: "alert" });
  const click = async ({ target }) => {
    if (!(await confirmDeletion(question, explanation))) return;
    try {
      await run();
      target.closest("dialog")?.close();
    } catch ({ message }) {
      setText(error, message);
    }
  };
  return html("div", { class: "row" }, html("button", { class: "button", type: "button", click }, "Delete…"), error);
}

/** With an `href` it is a link, and opens nothing itself. */
export function renderTile({ snapshot, headline, detail, note, camera, source, time, date, record, href, deletion }) {
  const origin = [camera ?? (source && sourceName(asText(source))), ...when(time, date)].filter(Boolean);
  const blank = html("span", { class: "thumb" }, icon("picture"));
  // The log deletes its oldest snapshots, perhaps after they were listed.
  const error = ({ target }) => target.replaceWith(blank);
  const thumb = snapshot ? html("img", { class: "thumb", src: snapshot, alt: "", loading: "lazy", error }) : blank;
  const click = () =>
    showDetails(
      origin.join(" · ") || "Event",
      thumb.isConnected && snapshot && html("img", { src: snapshot, alt: "The snapshot" }),
      html("p", {}, headline),
      record !== undefined && html("pre", { tabindex: 0 }, asText(record, 2)),
      deletion && renderDeletion(deletion),
    );
  const caption = [
    html("span", { class: "headline" }, headline),
    detail && html("span", { class: "hint clip", title: detail }, detail),
    html("span", { class: "hint origin" }, origin.map((part) => html("span", { class: "clip", title: part }, part))),
    note && html("span", { class: "hint note" }, note),
  ];
  const opens = href ? { href } : { click };
  return html("li", {}, html(href ? "a" : "button", { class: "card tile", ...opens }, thumb, caption.filter(Boolean)));
}
