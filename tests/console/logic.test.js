// The console's code that needs no page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { outagesOf, scaleFor, stretchesOf } from "../../server/web/curves.js";
import { layOut } from "../../server/web/fleet_layout.js";
import { exactTime, localTime } from "../../server/web/times.js";

process.env.TZ = "Asia/Tokyo";

const samples = (values, from = 0, more = {}) => values.map((value, at) => ({ at: 1000 * (from + at), value, is_held: false, ...more }));
const curve = (all, kind) => stretchesOf(all, { key: "value", kind }).map((points) => points.map((point) => point.value));

test("commits in bursts give a level rate and one latency curve", () => {
  const bursts = Array.from({ length: 30 }, (_, at) => (at % 5 ? 0 : 50));
  assert.deepEqual(new Set(curve(samples(bursts), "rate")[0].slice(9)), new Set([10]));
  assert.deepEqual(curve(samples([1, null, null, 2, null, 3]), "latency"), [[1, 2, 3]]);
});

test("an outage breaks the curve, and is shaded", () => {
  const all = [...samples([4, 4]), ...samples([0, 0], 2, { is_held: true }), ...samples([6], 4), ...samples([8], 20)];
  assert.deepEqual(curve(all, "rate"), [[4, 4], [6], [8]]);
  assert.deepEqual(outagesOf(all, 20_000), [[2000, 20_000]]);
  assert.deepEqual(curve(samples([null, 150_000, null, 0]), "level"), [[150_000], [0]]);
});

test("one spike leaves the usual values in sight", () => {
  assert.equal(scaleFor([90, 100, 110], 2).isLogarithmic, false);
  const { share } = scaleFor([90, 100, 110, 500_000], 2);
  assert.ok(share(100) > 0.2 && share(500_000) <= 1 && share(0) === 0);
});

test("a time is read as the page prints it", () => {
  assert.equal(exactTime("2027-01-09"), "2027-01-08T15:00:00.000Z");
  assert.equal(exactTime("2027-01-09 9:30"), "2027-01-09T00:30:00.000Z");
  assert.equal(localTime(exactTime("2027-01-09 14:30:05")), "2027-01-09 14:30:05");
  assert.match(localTime(exactTime("14:30:05")), /^\d{4}-\d\d-\d\d 14:30:05$/);
  for (const text of ["", "2h", "2027-02-30", "25:00", "2027-01-09T14:30:00+01:00"]) assert.equal(exactTime(text), text);
});

test("contracts are in the order of the flow, a cycle is drawn once, and no two nodes overlap", () => {
  const producers = [["scanner", "scan"], ["splitter", "page"], ["reader", "fact"], ["looper", "loop"], ["zeta", "scan"], ["zeta", "fact"]];
  const consumers = [["scan", "splitter"], ["page", "reader"], ["loop", "looper"]];
  const { contracts, agentRows, consumerRows, rows } = layOut(
    producers.map(([agent, contract]) => ({ route: "drops", agent, contract })),
    consumers.map(([contract, name]) => ({ route: "drops", name, contract })),
  );
  assert.deepEqual(contracts.map((one) => one.contract), ["scan", "page", "fact", "loop"]);
  assert.deepEqual([...consumerRows.keys()], ["splitter", "reader", "looper"]);
  for (const column of [[...agentRows.values()], [...consumerRows.values()], contracts.map((one) => one.row)]) {
    assert.ok(column.every((row, at) => row >= (column[at - 1] ?? -1) + 1 && row + 1 <= rows));
  }
});
