// Incidents and rules in words.

import { sourceName } from "../lib/format.js";

const ADDRESS = "#live/incident/";

export const addressOf = (id) => ADDRESS + encodeURIComponent(id);

export const cameraOf = ({ camera, source }) => camera ?? sourceName(source);

/** The time of day, with the day unless that is today. */
export function clock(date) {
  const then = new Date(date * 1000);
  const isToday = then.toDateString() === new Date().toDateString();
  const year = then.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const day = isToday ? {} : { year, month: "short", day: "numeric" };
  return then.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit", second: "2-digit" });
}

export function length(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** A remote model gives no probabilities, and its answers score 1 or 0. */
export const describeScore = (score) => ({ 0: "no", 1: "yes" })[score] ?? score.toFixed(2);

export function describeRule({ question, detect, line }) {
  const things = detect?.join(" or ");
  if (line) return `Counts ${things} at a line`;
  if (things && question) return `Detects ${things}, and asks: ${question}`;
  return things ? `Detects ${things}` : (question ?? "");
}

/** The model's sentence, or else what the record itself says. */
export function sentenceOf({ description, kind, label, direction, count, settings, rule }) {
  if (description) return description;
  const thing = label && label[0].toUpperCase() + label.slice(1);
  if (kind === "crossing") return `${thing ?? "Something"} crossed the line, going ${direction}.`;
  if (settings.question) return `${settings.question} Yes.`;
  return thing ? `${thing} was detected${count > 1 ? `, up to ${count} at once` : ""}.` : rule;
}
