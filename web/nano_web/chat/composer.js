// The box in which a message is written, and its pictures.

import { byId, html, icon, setAvailable, setText } from "../lib/dom.js";
import { readPicture } from "../lib/pictures.js";

const MAX_PICTURES = 8;

export class Composer {
  #draft = byId("draft");
  #button = byId("send");
  #pictures = [];
  #reading = 0;
  #convert;
  #state = { ready: false, vision: false, replying: false, speaking: false };

  constructor({ send, stop, convert }) {
    this.#convert = convert;
    const submit = () => {
      const { replying, speaking } = this.#state;
      if (this.#canSend && (speaking || !replying)) send(this.#take());
    };
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#state.replying) stop();
      else submit();
    });
    byId("chat-main").addEventListener("keydown", ({ key }) => key === "Escape" && this.#state.replying && stop());
    this.#draft.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    });
    this.#draft.addEventListener("input", () => this.update());
    this.#listenForPictures();
    this.update();
  }

  get #canSend() {
    const hasContent = this.#draft.value.trim() !== "" || this.#pictures.length > 0;
    return this.#state.ready && hasContent && this.#reading === 0;
  }

  get pictures() {
    return this.#pictures;
  }

  /** While a reply is `speaking`, Enter does not have to wait for its end. */
  update(changes = {}) {
    const { vision, replying } = Object.assign(this.#state, changes);
    setAvailable(this.#button, replying || this.#canSend);
    this.#button.setAttribute("aria-label", replying ? "Stop" : "Send");
    this.#button.querySelector("use").setAttribute("href", replying ? "#i-stop" : "#i-send");
    byId("attach").hidden = !vision;
    this.#draft.style.height = "";
    if (this.#draft.value && this.#draft.scrollHeight) this.#draft.style.height = `${this.#draft.scrollHeight}px`;
  }

  focus() {
    this.#draft.focus();
  }

  showError(text) {
    setText(byId("chat-error"), text);
  }

  /** Puts a refused message back, ahead of anything that was written since. */
  restore({ text, pictures }) {
    this.#draft.value = [text, this.#draft.value].filter(Boolean).join("\n");
    this.#setPictures([...pictures, ...this.#pictures]);
  }

  takePictures() {
    const pictures = this.#pictures;
    this.#setPictures([]);
    return pictures;
  }

  #take() {
    const text = this.#draft.value.trim();
    this.#draft.value = "";
    return { text, pictures: this.takePictures() };
  }

  #listenForPictures() {
    const chooser = byId("attach-files");
    byId("attach").addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      this.#attach([...chooser.files]);
      chooser.value = ""; // so that the same file can be chosen again
    });
    document.addEventListener("paste", (event) => {
      // Office programs offer a picture of copied text beside the text itself.
      const { files, types } = event.clipboardData;
      if (byId("chat").hidden || files.length === 0 || types.includes("text/rtf")) return;
      event.preventDefault();
      this.#attach([...files]);
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      byId("chat").addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        byId("chat").classList.toggle("dropping", type === "dragover");
        if (type === "drop") this.#attach([...event.dataTransfer.files]);
      });
    }
  }

  async #attach(files) {
    if (!this.#state.vision) return this.showError("Pictures need a vision model, and none is loaded.");
    this.showError("");
    this.#reading++;
    this.update();
    for (const file of files) {
      try {
        if (this.#pictures.length >= MAX_PICTURES) throw new Error(`A message takes up to ${MAX_PICTURES} pictures.`);
        const url = await readPicture(file, this.#convert);
        this.#setPictures([...this.#pictures, { name: file.name, url }]);
      } catch (error) {
        this.showError(error.message);
      }
    }
    this.#reading--;
    this.update();
  }

  #setPictures(pictures) {
    this.#pictures = pictures;
    const chips = pictures.map((picture) => {
      const click = () => {
        this.#setPictures(this.#pictures.filter((other) => other !== picture));
        this.focus();
      };
      const remove = { type: "button", class: "button quiet square", "aria-label": `Remove ${picture.name}`, click };
      const name = html("span", { class: "clip" }, picture.name);
      return html("li", {}, html("img", { src: picture.url, alt: "" }), name, html("button", remove, icon("close")));
    });
    byId("attachments").replaceChildren(...chips);
    this.update();
  }
}
