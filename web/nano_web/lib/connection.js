// The websocket of docs/protocol.md: requests as promises, pushes as events, and reconnecting.

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 8000;
const SILENCE = 20000;

/** The server cannot read a message with half of an emoji, so its refusal would have no id and reach no request. */
const wholeCharacters = (_, value) => (typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value);

export class ConnectionLost extends Error {}

/** Besides the server's pushes, `on` offers "close", and "open" and "ready", which follow the status that says so. */
export class Connection {
  #admit;
  #socket = null;
  #listeners = new Map();
  #requests = new Map();
  #lastId = 0;
  #topics = [];
  #pause = FIRST_PAUSE;
  #watchdog;
  #status = null;

  /** `admit` is awaited before each attempt, since the server may have come back with another token. */
  constructor(admit) {
    this.#admit = admit;
  }

  get isOpen() {
    // A socket can be closing for a while before it says so.
    return this.#status !== null && this.#socket.readyState === WebSocket.OPEN;
  }

  get isReady() {
    return Boolean(this.#status?.ready);
  }

  on(type, listener) {
    this.#listeners.set(type, [...(this.#listeners.get(type) ?? []), listener]);
  }

  async start() {
    try {
      await this.#admit();
    } catch {
      return this.#retry("");
    }
    const socket = (this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws`));
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = ({ reason }) => this.#retry(reason);
    this.#watch();
  }

  /** `onPush` gets the pushes that carry this request's id. */
  request(type, keys = {}, onPush = null) {
    if (!this.isOpen) return Promise.reject(new ConnectionLost("The server is not connected."));
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ type, id, ...keys }, wholeCharacters));
    return new Promise((resolve, reject) => this.#requests.set(id, { resolve, reject, onPush }));
  }

  /** Sends a request whose outcome does not matter. */
  notify(type, keys) {
    this.request(type, keys).catch(() => {});
  }

  subscribe(topics) {
    this.#topics = topics;
    this.notify("subscribe", { topics }); // it is sent again on the next connection
  }

  #emit(type, message) {
    for (const listener of this.#listeners.get(type) ?? []) listener(message);
  }

  #receive(message) {
    this.#watch();
    if (message.type === "status") return this.#receiveStatus(message);
    const request = this.#requests.get(message.id);
    if (!request) return this.#emit(message.type, message);
    if (message.type !== "reply" && message.type !== "error") return request.onPush?.(message);
    this.#requests.delete(message.id);
    if (message.type === "reply") request.resolve(message);
    else request.reject(new Error(message.message));
  }

  // A full server accepts a socket and then closes it, so a connection counts as open only from its first status.
  #receiveStatus(status) {
    const { isOpen, isReady } = this;
    const hadModel = Boolean(this.#status?.model);
    this.#status = status;
    this.#pause = FIRST_PAUSE;
    this.#emit("status", status);
    if (!isOpen) this.#emit("open");
    else if ((status.ready && !isReady) || (status.model && !hadModel)) this.#emit("ready");
  }

  // A device that loses power closes nothing. So after a silence, ask for something, and give up if nothing comes.
  #watch() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => {
      this.subscribe(this.#topics);
      this.#watchdog = setTimeout(() => this.#retry(""), SILENCE);
    }, SILENCE);
  }

  #retry(reason) {
    clearTimeout(this.#watchdog);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = this.#status = null;
    for (const { reject } of this.#requests.values()) reject(new ConnectionLost("The connection was lost."));
    this.#requests.clear();
    this.#emit("close", { reason });
    setTimeout(() => this.start(), this.#pause * (0.75 + Math.random() / 2));
    this.#pause = Math.min(this.#pause * 2, LONGEST_PAUSE);
  }
}
