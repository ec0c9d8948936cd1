// A list of texts in one box: each starts a line, and a text of several lines has the others indented.

const INDENT = "  ";

const written = (entry) => entry.trim().split(/\r\n|\r|\n/).join(`\n${INDENT}`);

export const writeEntries = (entries) => entries.map(written).join("\n");

/** An entry that reads as one of the `originals` is that one, with the spaces at its ends that the box cannot show. */
export function readEntries(text, originals = []) {
  const entries = [];
  for (const line of text.split("\n")) {
    const continues = entries.length > 0 && (line.startsWith(INDENT) || !line.trim());
    if (continues) entries.push(`${entries.pop()}\n${line.slice(INDENT.length)}`);
    else if (line.trim()) entries.push(line);
  }
  return entries.map((entry) => originals.find((each) => written(each) === written(entry)) ?? entry.trim());
}
