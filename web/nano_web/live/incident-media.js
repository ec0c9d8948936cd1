// An incident's clip and its snapshot.

import { html, icon, setText } from "../lib/dom.js";
import { colourOf, Overlay, Screen } from "./overlay.js";

/** A video element says only that it failed, so the server is asked whether the clip is there at all. */
async function whyUnplayable(clip) {
  const response = await fetch(clip, { method: "HEAD", cache: "no-store" }).catch(() => null);
  if (response?.status === 404) return "The clip is no longer on the device.";
  if (!response?.ok) return "The clip could not be loaded from the server. Open this incident again to retry.";
  return "This browser cannot play the clip. Download it, and open it in a player.";
}

function renderFigure(title, screen, notice, link) {
  const caption = html("figcaption", { class: "row" }, html("h3", { class: "grow" }, title), link);
  return html("figure", { class: "card media" }, screen.element, notice, caption);
}

export function renderClip({ id, clip, snapshot }) {
  const screen = new Screen();
  const notice = html("p", { class: "notice warn", role: "alert" });
  const video = html("video", { src: clip, poster: snapshot, "aria-label": "The clip" });
  video.controls = video.playsInline = video.muted = true;
  video.autoplay = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  video.addEventListener("resize", () => screen.fit(video.videoWidth, video.videoHeight));
  video.addEventListener("error", async () => {
    if (!video.isConnected) return;
    screen.element.hidden = true;
    setText(notice, await whyUnplayable(clip));
  });
  screen.stage.append(video);
  const link = { class: "button quiet", href: clip, download: `${id}.mp4` };
  return renderFigure("Clip", screen, notice, html("a", link, icon("download"), "Download clip"));
}

export function renderSnapshot({ snapshot, score, settings: { zone, masks, line } }) {
  const screen = new Screen();
  const overlay = new Overlay();
  const notice = html("p", { class: "notice warn", role: "alert" });
  const src = `${snapshot}?score=${score}`;
  const load = ({ target }) => screen.fit(target.naturalWidth, target.naturalHeight);
  const error = () => {
    screen.element.hidden = true;
    setText(notice, "The snapshot could not be loaded.");
  };
  overlay.draw([{ zone, masks, line, look: colourOf(0) }]);
  screen.stage.append(html("img", { src, alt: "The snapshot", load, error }), overlay.element);
  const link = { class: "button quiet", href: src, target: "_blank" };
  return renderFigure("Snapshot", screen, notice, html("a", link, "Full size"));
}

/** Stops a clip's download, which would otherwise hold one of the browser's few connections to the server. */
export function emptyMedia(container) {
  const video = container.querySelector("video");
  container.replaceChildren();
  video?.removeAttribute("src");
  video?.load();
}
