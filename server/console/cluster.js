// The cluster page: the state of each node, and a plot of push delays.

import { call } from "./api.js";
import { h } from "./dom.js";
import { legend, plot } from "./plot.js";
import {
  badge,
  card,
  code,
  count,
  figures,
  heading,
  keepFresh,
  millis,
  row,
  table,
  view,
} from "./widgets.js";

/** @typedef {{ p50: number, p90: number, p99: number, count: number }} Percentiles */
/** @typedef {{ address: string, state: string, role: string | null, version: string | null,
 *   connections: number | null, subscriptions: number | null, services: number | null,
 *   instances: number | null, logIndex: number | null, pushDelay: Percentiles | null,
 *   replicationLag: Percentiles | null }} Member */

/** @type {import("./widgets.js").Column<Member>[]} */
const COLUMNS = [
  { title: "Node", cell: ({ address }) => code(address) },
  {
    title: "State",
    cell: ({ state, role }) =>
      row(
        stateOf(state),
        role === "leader"
          ? badge("plain", "Leader")
          : role === "learner" && badge("plain", "No vote"),
      ),
  },
  { title: "Version", cell: ({ version }) => version ?? "–" },
  { title: "Connections", kind: "number", cell: ({ connections }) => count(connections) },
  { title: "Subscriptions", kind: "number", cell: ({ subscriptions }) => count(subscriptions) },
  { title: "Instances", kind: "number", cell: ({ instances }) => count(instances) },
  { title: "Log index", kind: "number", cell: ({ logIndex }) => count(logIndex) },
  {
    title: "Replication lag p99",
    kind: "number",
    cell: ({ replicationLag }) => millis(replicationLag?.p99),
  },
  { title: "Push p99", kind: "number", cell: ({ pushDelay }) => millis(pushDelay?.p99) },
];

/** @type {import("./app.js").Page} */
export function clusterPage(_params, signal) {
  const cluster = view(
    () => call("GET", "/rollcall/cluster"),
    ({ nodes, pushDelays }) => [
      h("section", { class: "card" }, totals(nodes)),
      card(
        "Nodes",
        table(COLUMNS, nodes, null),
        h("small", {}, "Percentiles are of the last minute"),
      ),
      card("Time from a change to its push", plot(pushDelays), legend()),
    ],
  );
  keepFresh([cluster], signal, 5000);
  return [heading("Cluster"), cluster.element];
}

/** @param {Member[]} nodes */
function totals(nodes) {
  /** @param {"connections" | "subscriptions" | "services" | "instances"} key */
  const all = (key) => nodes.map((node) => node[key] ?? 0);
  /** @param {number[]} numbers */
  const sum = (numbers) => count(numbers.reduce((a, b) => a + b));
  return figures([
    ["Nodes up", `${nodes.filter(({ state }) => state === "UP").length} of ${nodes.length}`],
    ["Leader", nodes.find(({ role }) => role === "leader")?.address ?? "None"],
    ["Services", count(Math.max(...all("services")))],
    ["Instances", count(Math.max(...all("instances")))],
    ["Connections", sum(all("connections"))],
    ["Subscriptions", sum(all("subscriptions"))],
  ]);
}

/** @param {string} state */
function stateOf(state) {
  if (state === "UP") return badge("good", "Up");
  return state === "STARTING" ? badge("warn", "Starting") : badge("bad", "Down");
}
