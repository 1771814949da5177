// The history page, which shows who changed what and why, and live updates for other pages.

import { call, follow } from "./api.js";
import { h, replace } from "./dom.js";
import { namespacePicker } from "./namespaces.js";
import {
  PAGE_SIZE,
  badge,
  code,
  count,
  heading,
  href,
  keepFresh,
  pagerButton,
  refreshAll,
  row,
  select,
  table,
  view,
} from "./widgets.js";

/** @import { Params } from "./api.js" */
/** @import { Column, View } from "./widgets.js" */
/** @typedef {import("./service.js").Service & { timeUs: number, type: string, reason: string, node: string,
 *   clientIp: string | null, user: string | null, address?: string, healthy?: boolean, enabled?: boolean,
 *   weight?: number, metadataChanged?: boolean, subscribers?: number, instances?: number }} Entry */

/** @type {Record<string, string>} */
const TYPES = {
  REGISTER_INSTANCE: "Instance registered",
  UPDATE_INSTANCE: "Instance updated",
  DEREGISTER_INSTANCE: "Instance removed",
  HEALTH_STATE_CHANGE: "Health changed",
  REGISTER_SERVICE: "Service created",
  UPDATE_SERVICE: "Service updated",
  DEREGISTER_SERVICE: "Service deleted",
  SUBSCRIBE_SERVICE: "Subscribed",
  UNSUBSCRIBE_SERVICE: "Unsubscribed",
  PUSH_SERVICE: "Pushed",
};

/** @type {import("./app.js").Page} */
export async function historyPage(params, signal) {
  const { namespaceId, picker } = await namespacePicker("history", params);
  const type = params.get("type") ?? "";
  const types = select("Type of event", [["", "All but pushes"], ...Object.entries(TYPES)], type, {
    "data-key": "type",
    change: () => (location.hash = href("history", { namespaceId, type: types.value })),
  });
  const history = historyTable({ namespaceId, type });
  return [
    heading("History", keepLive({ namespaceId, type }, [history], signal), picker, types),
    h("section", { class: "card" }, history.element),
  ];
}

/**
 * Refreshes `views` at each event that `params` select. Returns a badge that shows whether these
 * live updates are working.
 * @param {Params} params
 * @param {View[]} views
 * @param {AbortSignal} signal
 */
export function keepLive(params, views, signal) {
  const sign = h("span", { role: "status" });
  // Some changes to what a page shows have no event, so the views are also refreshed on a timer.
  keepFresh(views, signal, 15_000);
  void follow(params, signal, {
    refresh: () => refreshAll(views),
    onState: (isLive) => {
      const state = isLive ? badge("good", "Live") : badge("warn", "Reconnecting");
      if (state.textContent !== sign.textContent) replace(sign, state);
    },
  });
  return sign;
}

/** @param {Params} params */
export function historyTable(params) {
  /** Where each page after the first starts. @type {number[]} */
  const starts = [];
  /** @type {Column<Entry>} */
  const ofService = {
    title: "Service",
    cell: ({ namespaceId, groupName, serviceName, timeUs }) =>
      h(
        "a",
        { href: href("service", { namespaceId, groupName, serviceName }), "data-key": timeUs },
        serviceName,
      ),
  };
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Time", cell: ({ timeUs }) => time(timeUs) },
    ...(params.serviceName ? [] : [ofService]),
    { title: "Event", cell: (entry) => badge(toneOf(entry), TYPES[entry.type] ?? entry.type) },
    {
      title: "Detail",
      cell: (entry) => row(entry.address ? code(entry.address) : null, changes(entry)),
    },
    {
      title: "Why",
      cell: ({ reason }) => reason[0].toUpperCase() + reason.slice(1).replace("_", " "),
    },
    {
      title: "By",
      cell: ({ user, clientIp }) => code([user, clientIp].filter(Boolean).join("@") || "–"),
    },
    { title: "Node", cell: ({ node }) => code(node) },
  ];
  const limit = params.serviceName ? 10 : PAGE_SIZE;
  /** @type {View} */
  const history = view(
    async () => ({
      ...(await call("GET", "/rollcall/history", { ...params, limit, before: starts.at(-1) })),
      depth: starts.length,
    }),
    ({ events, before, missingNodes, depth }) => [
      missingNodes.length > 0 &&
        h(
          "p",
          { class: "notice" },
          `Without the events of ${missingNodes.join(", ")}, which did not answer.`,
        ),
      table(columns, events, depth > 0 ? "Nothing older is kept." : "Nothing has happened yet."),
      (before !== null || depth > 0) &&
        h(
          "footer",
          {},
          `Page ${depth + 1}`,
          row(
            pagerButton("Newer", depth > 0, () => (starts.splice(depth - 1), history.refresh())),
            pagerButton(
              "Older",
              before !== null,
              () => (starts.splice(depth, Infinity, before), history.refresh()),
            ),
          ),
        ),
    ],
  );
  return history;
}

/** @param {number} epochUs */
function time(epochUs) {
  const date = new Date(epochUs / 1000);
  // Swedish writes dates as ISO 8601 does.
  const text = `${date.toLocaleString("sv")}.${String(date.getMilliseconds()).padStart(3, "0")}`;
  return h("time", { class: "code", datetime: date.toISOString() }, text);
}

/** @param {Entry} entry */
function toneOf({ type, healthy, enabled }) {
  if (type.startsWith("DEREGISTER") || healthy === false) return "bad";
  if (type.startsWith("REGISTER") || healthy) return "good";
  return enabled === false ? "warn" : "plain";
}

/** @param {Entry} entry */
function changes({ healthy, enabled, weight, metadataChanged, subscribers, instances = 0 }) {
  const all = [
    healthy !== undefined && (healthy ? "healthy" : "unhealthy"),
    enabled !== undefined && (enabled ? "enabled" : "disabled"),
    weight !== undefined && `weight ${weight}`,
    metadataChanged && "new metadata",
    subscribers !== undefined && `instances ${count(instances)}, subscribers ${count(subscribers)}`,
  ];
  return h("span", {}, all.filter(Boolean).join(", "));
}
