// One service: its settings, instances, subscribers and history, all live.

import { call } from "./api.js";
import { h } from "./dom.js";
import { ask, confirm, field, metadataField, readMetadata } from "./forms.js";
import { historyTable, keepLive } from "./history.js";
import { instancesTable } from "./instances.js";
import { button, card, chips, code, figures, heading, href, pagedTable, view } from "./widgets.js";

/** @typedef {{ namespaceId: string, groupName: string, serviceName: string }} Service */
/** @typedef {{ address: string, appName: string, agent: string }} Subscriber */

/** @type {import("./app.js").Page} */
export function servicePage(params, signal) {
  /** @type {Service} */
  const service = {
    namespaceId: params.get("namespaceId") || "public",
    groupName: params.get("groupName") || "DEFAULT_GROUP",
    serviceName: params.get("serviceName") ?? "",
  };
  const settings = view(
    () => call("GET", "/v2/ns/service", service),
    ({ namespace, groupName, ephemeral, protectThreshold, metadata }) => [
      figures([
        ["Namespace", namespace],
        ["Group", groupName],
        ["Instances are", ephemeral ? "Ephemeral" : "Persistent"],
        ["Protect threshold", String(protectThreshold)],
        ["Metadata", Object.keys(metadata).length > 0 ? chips(metadata) : "–"],
      ]),
    ],
  );
  const [instances, subscribers, history] = [
    instancesTable(service),
    subscribersTable(service),
    historyTable(service),
  ];
  const list = href("services", { namespaceId: service.namespaceId });
  const remove = () =>
    confirm(
      "Delete",
      service.serviceName,
      "Its settings go with it. It must have no instances.",
      async () => {
        await call("DELETE", "/v2/ns/service", service);
        location.hash = list;
      },
    );
  return [
    h("a", { class: "back", href: list }, "← Services"),
    heading(
      service.serviceName,
      keepLive(service, [settings, instances, subscribers, history], signal),
      button("Settings", () => edit(service).then(settings.refresh)),
      button("Delete", remove),
    ),
    h("section", { class: "card" }, settings.element),
    card("Instances", instances.element),
    card("Subscribers", subscribers.element),
    card("History", history.element),
  ];
}

/** @param {Service} service */
function subscribersTable(service) {
  return pagedTable(
    async (page) => {
      const found = await call("GET", "/v3/admin/ns/service/subscribers", { ...service, ...page });
      return { rows: /** @type {Subscriber[]} */ (found.pageItems), total: found.totalCount };
    },
    [
      { title: "Address", cell: ({ address }) => code(address) },
      { title: "Application", cell: ({ appName }) => appName },
      { title: "Client", cell: ({ agent }) => agent },
    ],
    () => "Nobody subscribes.",
    10,
  );
}

/** @param {Service} service */
async function edit(service) {
  const current = await call("GET", "/v2/ns/service", service);
  const share = { type: "number", min: 0, max: 1, step: "any", value: current.protectThreshold };
  const fields = [
    field(
      "Protect threshold",
      "threshold",
      share,
      "At or below this share of healthy instances, all are listed as healthy.",
    ),
    metadataField(current.metadata, "A JSON object."),
  ];
  await ask(`Settings of ${service.serviceName}`, "Save", fields, async ({ threshold, metadata }) =>
    call("PUT", "/v2/ns/service", {
      ...service,
      protectThreshold: threshold,
      metadata: JSON.stringify(readMetadata(metadata)),
      selector: JSON.stringify(current.selector),
    }),
  );
}
