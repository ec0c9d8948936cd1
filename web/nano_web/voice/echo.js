// Tells the page's own voice from the user's, for when some of it gets past the browser's echo cancellation.

/** What Whisper makes of a scrap of sound. */
const STOCK_PHRASES = new Set(["thank you", "thanks", "thanks for watching", "you", "bye", "oh", "so"]);
/** These always interrupt, although a reply may have them too. */
const ORDERS = new Set(["stop", "wait", "no", "yes"]);

const plainWords = (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join(" ");

/** Returns whether words that were heard while a reply was spoken are likely to have come from it. */
export function isEcho(heard, reply) {
  const words = plainWords(heard);
  return !ORDERS.has(words) && (STOCK_PHRASES.has(words) || ` ${plainWords(reply)} `.includes(` ${words} `));
}
