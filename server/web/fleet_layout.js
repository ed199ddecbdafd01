// The places of the fleet's graph. Nothing here touches the page.
//
// Agents stand on the left, contracts in the middle, and stages and readers on the right. Each edge has a row of its own
// for its figures, beside its contract. The contracts are in the order in which drops flow through them.

/** @type {(edge: { route: string, contract: string | null }) => string} */
const contractKey = ({ route, contract }) => JSON.stringify([route, contract]);

/** @type {(a: string | null, b: string | null) => number} */
const byName = (a, b) => Number(a === null) - Number(b === null) || (a ?? "").localeCompare(b ?? "", "en", { numeric: true });

/**
 * Each contract with its edges. What a stage publishes comes after what it reads.
 * @param {ProducerEdge[]} producers
 * @param {ConsumerEdge[]} consumers
 */
function orderedBands(producers, consumers) {
  const consumerNames = new Set(consumers.map((edge) => edge.name));
  const isFromConsumer = (/** @type {ProducerEdge} */ edge) => edge.agent !== null && consumerNames.has(edge.agent);
  const byAgent = Map.groupBy(producers, (edge) => edge.agent);
  const edgesOf = (/** @type {ProducerEdge} */ edge) => byAgent.get(edge.agent) ?? [];
  // An agent with several contracts comes last, so that its other lines cross few.
  const incoming = Map.groupBy(producers.toSorted((a, b) => edgesOf(a).length - edgesOf(b).length || byName(a.agent, b.agent)), contractKey);
  const outgoing = Map.groupBy(consumers.toSorted((a, b) => byName(a.name, b.name)), contractKey);
  const edges = [...producers, ...consumers].sort((a, b) => byName(a.contract, b.contract) || byName(a.route, b.route));
  const unplaced = new Map(
    edges.map((edge) => {
      const key = contractKey(edge);
      const own = incoming.get(key) ?? [];
      const sides = { fromAgents: own.filter((one) => !isFromConsumer(one)), fromConsumers: own.filter(isFromConsumer), toConsumers: outgoing.get(key) ?? [] };
      return [key, { route: edge.route, contract: edge.contract, ...sides }];
    }),
  );
  const all = [...unplaced];
  /** @type {(typeof all)[number][1][]} */
  const bands = [];
  /** @param {string} key */
  function place(key) {
    const band = unplaced.get(key);
    if (!band) return;
    unplaced.delete(key);
    bands.push(band);
    for (const { name } of band.toConsumers) byAgent.get(name)?.map(contractKey).sort().forEach(place);
  }
  // Pipelines start at what no stage publishes. A cycle has no such contract, and is placed after them.
  const starts = all.filter(([, band]) => !band.fromConsumers.length && band.contract !== null);
  for (const [key] of [...starts, ...all]) place(key);
  return bands;
}

/**
 * Gives each name the mean row of its edges, and moves those down that would overlap.
 * @param {{ name: string | null, row: number }[]} ends
 */
function rowsByName(ends) {
  const means = [...Map.groupBy(ends, (end) => end.name)].map(([name, own]) => ({ name, row: own.reduce((sum, end) => sum + end.row, 0) / own.length }));
  let free = 0;
  return new Map(
    means
      .sort((a, b) => a.row - b.row)
      .map(({ name, row }) => {
        free = Math.max(free, row) + 1;
        return [name, free - 1];
      }),
  );
}

/**
 * Rows count from 0, and may be fractions.
 * @param {ProducerEdge[]} producers
 * @param {ConsumerEdge[]} consumers
 */
export function layOut(producers, consumers) {
  let rows = 0;
  const contracts = orderedBands(producers, consumers).map(({ route, contract, fromAgents, fromConsumers, toConsumers }) => {
    const rightCount = fromConsumers.length + toConsumers.length;
    const height = Math.max(fromAgents.length, rightCount);
    const leftTop = rows + (height - fromAgents.length) / 2;
    const rightTop = rows + (height - rightCount) / 2;
    const row = rows + (height - 1) / 2;
    rows += height;
    return {
      route,
      contract,
      row,
      fromAgents: fromAgents.map((edge, at) => ({ edge, name: edge.agent, row: leftTop + at })),
      fromConsumers: fromConsumers.map((edge, at) => ({ edge, name: edge.agent, row: rightTop + at })),
      toConsumers: toConsumers.map((edge, at) => ({ edge, name: edge.name, row: rightTop + fromConsumers.length + at })),
    };
  });
  const agentRows = rowsByName(contracts.flatMap((one) => one.fromAgents));
  const consumerRows = rowsByName(contracts.flatMap((one) => [...one.fromConsumers, ...one.toConsumers]));
  return { contracts, agentRows, consumerRows, rows: Math.max(rows, ...[...agentRows.values(), ...consumerRows.values()].map((row) => row + 1)) };
}
