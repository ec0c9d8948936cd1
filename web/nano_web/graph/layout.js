// Places a graph in rows from top to bottom. Nodes take the even rows. An edge has a waypoint in each row that it
// crosses, the first of which holds its label, so edges go around nodes and labels never overlap.

export const NODE = { width: 208, height: 64 };
export const LABEL = { width: 124, height: 36 };
const WAYPOINT_WIDTH = 8;
const GAP = { x: 20, y: 32 };
const MARGIN = 20;

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/** Returns the names in an order in which every edge points forward, except those that close a cycle. */
function sortNames(names, edges) {
  const seen = new Set();
  const finished = [];
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    for (const edge of edges) if (edge.from === name) visit(edge.to);
    finished.push(name);
  };
  const sources = names.filter((name) => !edges.some((edge) => edge.to === name));
  [...sources, ...names].forEach(visit);
  return finished.reverse();
}

function assignRows(names, edges) {
  const rows = new Map();
  for (const name of sortNames(names, edges)) {
    const senders = edges.filter((edge) => edge.to === name && rows.has(edge.from));
    rows.set(name, Math.max(0, ...senders.map((edge) => rows.get(edge.from) + 2)));
  }
  return rows;
}

/** Moves each box of a row toward its neighbours on one side, as far as the others in the row allow. */
function align(row, side) {
  for (const box of row) box.wanted = box[side].length ? mean(box[side].map((other) => other.x)) : box.x;
  row.sort((a, b) => a.wanted - b.wanted);
  let edge = -Infinity;
  for (const box of row) {
    box.x = Math.max(box.wanted, edge + box.width / 2);
    edge = box.x + box.width / 2 + GAP.x;
  }
  const drift = mean(row.map((box) => box.x - box.wanted));
  for (const box of row) box.x -= drift;
}

/** Returns where the line to `other` meets `box`. Lines are spread along its side, in the order of their far ends. */
function port(box, other, offset = 0) {
  const isBelow = other.row > box.row;
  const neighbours = [...(isBelow ? box.below : box.above)].sort((a, b) => a.x - b.x);
  const spacing = Math.min(36, box.width / (neighbours.length + 1));
  const x = box.x + (neighbours.indexOf(other) - (neighbours.length - 1) / 2) * spacing + offset;
  return { x, y: box.y + (isBelow ? box.height : -box.height) / 2 };
}

function pathThrough(chain) {
  const isLoop = chain[0] === chain.at(-1);
  const steps = chain.slice(1).map((box, index) => {
    const offset = isLoop ? (index ? 10 : -10) : 0;
    const [a, b] = [port(chain[index], box, offset), port(box, chain[index], offset)];
    const middle = (a.y + b.y) / 2;
    return `${index ? "L" : "M"}${a.x},${a.y} C${a.x},${middle} ${b.x},${middle} ${b.x},${b.y}`;
  });
  return steps.join(" ");
}

/** Returns the size, the centre of each node by name, and for each edge a `path` and the centre of its `label`. */
export function layOut(names, edges) {
  const rows = [];
  const addBox = (row, width) => {
    const box = { row, width, height: (row % 2 ? LABEL : NODE).height, x: 0, y: 0, above: [], below: [] };
    (rows[row] ??= []).push(box);
    return box;
  };
  const rowOf = assignRows(names, edges);
  const nodes = new Map(names.map((name) => [name, addBox(rowOf.get(name), NODE.width)]));

  const chains = edges.map((edge) => {
    const [from, to] = [nodes.get(edge.from), nodes.get(edge.to)];
    const step = to.row < from.row ? -1 : 1;
    const chain = [from, addBox(from.row + step, LABEL.width)];
    if (from !== to) {
      for (let row = from.row + 2 * step; row !== to.row; row += step) chain.push(addBox(row, WAYPOINT_WIDTH));
      chain.push(to);
    }
    chain.slice(1).forEach((box, index) => {
      const [upper, lower] = step > 0 ? [chain[index], box] : [box, chain[index]];
      upper.below.push(lower);
      lower.above.push(upper);
    });
    return from === to ? [...chain, to] : chain;
  });

  for (const row of rows) align(row, "above");
  for (const row of [...rows].reverse()) align(row, "below");
  for (const row of rows) align(row, "above");

  const boxes = rows.flat();
  const left = Math.min(...boxes.map((box) => box.x - box.width / 2)) - MARGIN;
  let top = MARGIN;
  for (const row of rows) {
    for (const box of row) Object.assign(box, { x: box.x - left, y: top + box.height / 2 });
    top += row[0].height + GAP.y;
  }
  return {
    width: Math.max(0, ...boxes.map((box) => box.x + box.width / 2)) + MARGIN,
    height: top - GAP.y + MARGIN,
    nodes,
    edges: chains.map((chain) => ({ path: pathThrough(chain), label: chain[1] })),
  };
}
