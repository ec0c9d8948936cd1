// The points of zones, masks and lines, as [x, y] in fractions of the picture, and as the text that people type.

export const pointsToText = (points) => (points ?? []).map((point) => point.join(",")).join(" ");

/** Returns null for blank text, and throws for text that is not pairs of fractions. */
export function parsePoints(name, text) {
  const numbers = (text.match(/[^\s,;()[\]]+/g) ?? []).map(Number);
  if (numbers.length === 0) return null;
  if (numbers.length % 2 || !numbers.every((number) => number >= 0 && number <= 1)) {
    throw new Error(`${name} needs an x and a y from 0 to 1 for each point, such as 0,0.5 1,1.`);
  }
  return numbers.filter((_, index) => index % 2 === 0).map((x, index) => [x, numbers[2 * index + 1]]);
}

/** Two points of a zone or a mask are the opposite corners of a rectangle. */
export function outline(points) {
  if (points.length !== 2) return points;
  const [[left, top], [right, bottom]] = points;
  return [[left, top], [right, top], [right, bottom], [left, bottom]];
}
