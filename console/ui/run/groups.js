// Making a large graph small enough to read: groups fold, and far nodes are left out.

/** @typedef {{ name: string, label: string, state: string, members?: number }} Box */
/** @typedef {{ nodes: Box[], edges: Api["Edge"][] }} Drawing */

/** A graph of up to this many nodes begins with its groups open. */
const OPEN_NODES_MAX = 30;
export const DRAWN_MAX = 300;
/** A folded group has the first of these states that any of its tasks has. */
const URGENCY = [
  "failed",
  "held",
  "retrying",
  "running",
  "killed",
  "upstream_failed",
  "pending",
  "succeeded",
];

/** The groups that a task is in, the outermost first. @param {string} name */
function groupsOf(name) {
  return [...name.matchAll(/\./g)].map((dot) => name.slice(0, dot.index + 1));
}

/**
 * A group goes by its name with a dot after it.
 * @param {Api["Graph"]} graph
 * @param {string[]} toggled The groups that are not as they would be by default.
 * @param {string} chosen The groups of this node begin open.
 * @returns {Drawing & { open: string[] }}
 */
export function fold({ nodes, edges }, toggled, chosen) {
  const members = Map.groupBy(
    nodes.flatMap((node) => groupsOf(node.name).map((group) => ({ group, node }))),
    (it) => it.group,
  );
  const isGroup = (/** @type {string} */ group) => (members.get(group)?.length ?? 0) > 1;
  const isOpen = (/** @type {string} */ group) =>
    (nodes.length <= OPEN_NODES_MAX || chosen.startsWith(group)) !== toggled.includes(group);
  const [boxes, open, places] = [/** @type {Map<string, Box>} */ (new Map()), new Set(), new Map()];
  for (const { name, state } of nodes) {
    const groups = groupsOf(name).filter(isGroup);
    const folded = groups.find((group) => !isOpen(group));
    const around = folded ? groups.slice(0, groups.indexOf(folded)) : groups;
    for (const group of around) open.add(group);
    places.set(name, folded ?? name);
    if (boxes.has(folded ?? name)) continue;
    const inside = folded ? (members.get(folded) ?? []).map((it) => it.node.state) : [];
    const label = (folded?.slice(0, -1) ?? name).slice(around.at(-1)?.length ?? 0);
    const worst = URGENCY.find((it) => inside.includes(it)) ?? state;
    boxes.set(folded ?? name, {
      name: folded ?? name,
      label,
      state: worst,
      members: inside.length,
    });
  }
  const moved = edges.map((edge) => ({
    ...edge,
    from: places.get(edge.from),
    to: places.get(edge.to),
  }));
  const distinct = new Map(
    moved.filter((it) => it.from !== it.to).map((it) => [`${it.from} ${it.to} ${it.label}`, it]),
  );
  return { nodes: [...boxes.values()], edges: [...distinct.values()], open: [...open] };
}

/** The nodes that are nearest to one, by edges and then by their order. @param {Drawing} drawing @param {string} middle */
export function nearest({ nodes, edges }, middle) {
  if (nodes.length <= DRAWN_MAX) return { nodes, edges };
  const ends = edges.flatMap(({ from, to }) => [
    { from, to },
    { from: to, to: from },
  ]);
  const neighbours = Map.groupBy(ends, (it) => it.from);
  const kept = new Set([middle]);
  const add = (/** @type {string} */ name) => kept.size < DRAWN_MAX && kept.add(name);
  for (const name of kept) for (const { to } of neighbours.get(name) ?? []) add(to);
  for (const { name } of nodes) add(name);
  return {
    nodes: nodes.filter((it) => kept.has(it.name)),
    edges: edges.filter((it) => kept.has(it.from) && kept.has(it.to)),
  };
}
