// Loads the styles of the questions, the timeline and the search.

import { html } from "../lib/dom.js";

const ADDRESS = "/ui/live/panels.css";

if (!document.querySelector(`link[href="${ADDRESS}"]`)) {
  document.head.append(html("link", { rel: "stylesheet", href: ADDRESS }));
}
