// Says where messages and frames go, when a model is on another server.

/** A sentence about the server that answers the chat, or "" if the model is on this device. */
export function chatDestination(remote) {
  const server = remote.find(({ node }) => node === null);
  return server ? `Your messages and pictures are sent to the server at ${server.url}.` : "";
}

/** A sentence for each server that the graph's nodes ask, or "" if there is none. */
export function graphDestinations(remote) {
  const nodes = remote.filter(({ node }) => node !== null);
  const sentences = [...new Set(nodes.map(({ url }) => url))].map((server) => {
    const names = nodes.filter(({ url }) => url === server).map(({ node }) => `“${node}”`);
    return `Frames and text that reach ${names.join(" or ")} are sent to the server at ${server}.`;
  });
  return sentences.join(" ");
}
