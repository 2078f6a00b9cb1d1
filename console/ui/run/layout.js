// Placing a graph's nodes in columns, from left to right.

/**
 * @typedef {object} Slot A node, or a gap that a long edge passes through.
 * @property {number} column
 * @property {number} row
 * @property {Slot[]} before
 */

/** Past this many gaps, long edges are drawn straight, so that the work stays in proportion. */
const GAPS_MAX = 2000;

/** @typedef {{ nodes: { name: string }[], edges: Api["Edge"][] }} Shape */

/** @param {Shape} graph */
export function layOut({ nodes, edges }) {
  const columnOf = assignColumns({ nodes, edges });
  /** @type {Slot[][]} */
  const columns = [];
  const add = (/** @type {number} */ column) => {
    /** @type {Slot} */
    const slot = { column, row: 0, before: [] };
    columns[column] ??= [];
    columns[column].push(slot);
    return slot;
  };
  const slots = new Map(nodes.map(({ name }) => [name, add(columnOf.get(name) ?? 0)]));
  /** Edges that lead to one node share their gaps. @type {Map<string, Slot>} */
  const gaps = new Map();
  const routes = edges.flatMap((edge) => {
    const [from, to] = [slots.get(edge.from), slots.get(edge.to)];
    if (!from || !to) return [];
    const path = [from];
    for (let column = from.column + 1; column < to.column && gaps.size < GAPS_MAX; column++) {
      const gap = gaps.get(`${column} ${edge.to}`) ?? add(column);
      gaps.set(`${column} ${edge.to}`, gap);
      path.push(gap);
    }
    path.push(to);
    path.reduce((earlier, slot) => {
      slot.before.push(earlier);
      return slot;
    });
    return [{ edge, path }];
  });
  const rows = Math.max(1, ...columns.flatMap((column) => column.length));
  for (const column of columns.filter(Boolean)) assignRows(column, rows);
  return { slots, routes, columns: columns.length, rows };
}

/** A node stands one column past the last of those that lead to it. @param {Shape} graph */
function assignColumns({ nodes, edges }) {
  const places = new Map(
    nodes.map(({ name }) => [name, { column: 0, waits: 0, next: /** @type {string[]} */ ([]) }]),
  );
  for (const edge of edges) {
    const [from, to] = [places.get(edge.from), places.get(edge.to)];
    if (!from || !to) continue;
    from.next.push(edge.to);
    to.waits++;
  }
  // Folded groups can lead to each other, so a node may have to be placed before all that it follows.
  const done = new Set();
  for (const first of [...places.values()].sort(
    (a, b) => Math.sign(a.waits) - Math.sign(b.waits),
  )) {
    const ready = done.has(first) ? [] : [first];
    for (const place of ready) {
      done.add(place);
      for (const next of place.next.flatMap((name) => places.get(name) ?? [])) {
        if (done.has(next)) continue;
        next.column = Math.max(next.column, place.column + 1);
        if (--next.waits === 0) ready.push(next);
      }
    }
  }
  return new Map([...places].map(([name, { column }]) => [name, column]));
}

/** Each goes near the middle of those before it, which avoids most crossings. @param {Slot[]} column @param {number} rows */
function assignRows(column, rows) {
  const middle = (/** @type {Slot} */ { before }) =>
    before.reduce((sum, slot) => sum + slot.row, 0) / Math.max(1, before.length);
  const ranked = column
    .map((slot) => ({ slot, rank: middle(slot) }))
    .sort((a, b) => a.rank - b.rank);
  for (const [at, { slot }] of ranked.entries()) slot.row = at + (rows - column.length) / 2;
}
