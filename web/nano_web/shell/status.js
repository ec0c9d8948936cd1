// The connection's state, the model's name, and the server's problems.

import { byId, html, KeyedList, setText } from "../lib/dom.js";
import { chatDestination, graphDestinations } from "../lib/remote.js";

function showNote(id, text) {
  setText(byId(id), text);
  byId(id).hidden = !text;
}

export function showStatus(connection) {
  const problems = new KeyedList(byId("problems"), (text) => ({ element: html("p", {}, text) }));

  function show(tone, text, sentences) {
    byId("connection").className = `state ${tone}`;
    setText(byId("connection"), text);
    problems.setKeys(sentences);
  }

  connection.on("status", ({ ready, model, problems, remote }) => {
    if (model) show("good", "Connected", problems);
    else show("warn", ready ? "Model absent" : "Loading model", problems);
    showNote("chat-remote", chatDestination(remote));
    showNote("live-remote", graphDestinations(remote));
    setText(byId("model-name"), model?.name.split("/").filter(Boolean).at(-1) ?? "");
    const waiting = ready ? "Waiting for the server" : "The model is loading";
    for (const id of ["live-loading", "graph-loading"]) setText(byId(id), waiting);
    byId("model-name").title = model?.name ?? "";
  });

  connection.on("close", ({ reason }) => {
    const cause = reason || "The server cannot be reached.";
    show("bad", "Reconnecting", [`${cause} What you see may be out of date. This page keeps trying.`]);
  });
}
