// A service's instances, and what an operator does to them.

import { call } from "./api.js";
import { ask, confirm, field, metadataField, readMetadata } from "./forms.js";
import { badge, chips, code, pagedTable, row, rowButton } from "./widgets.js";

/** @import { Service } from "./service.js" */
/** @typedef {{ ip: string, port: number, clusterName: string, weight: number, healthy: boolean,
 *   enabled: boolean, ephemeral: boolean, metadata: Record<string, string> }} Instance */

/** @param {Instance} instance */
const addressOf = ({ ip, port }) => `${ip}:${port}`;

/** @param {Instance} instance */
const placeOf = ({ ip, port, clusterName }) => ({ ip, port, clusterName });

/** @param {Service} service */
export function instancesTable(service) {
  /** @param {Instance} instance */
  const actions = (instance) => {
    const [address, at] = [addressOf(instance), { ...service, ...placeOf(instance) }];
    const toggle = () => call("PATCH", "/v1/ns/instance", { ...at, enabled: !instance.enabled });
    const remove = () =>
      confirm("Remove", address, "It stays away until it is registered again.", () =>
        call("DELETE", "/v2/ns/instance", { ...at, ephemeral: false }),
      );
    return row(
      rowButton("Edit", address, () => edit(service, instance).then(instances.refresh)),
      rowButton(
        instance.enabled ? "Disable" : "Enable",
        address,
        () => toggle().then(instances.refresh),
        "toggle",
      ),
      !instance.ephemeral && rowButton("Remove", address, () => remove().then(instances.refresh)),
    );
  };
  /** @type {import("./widgets.js").View} */
  const instances = pagedTable(
    async (page) => {
      const found = await call("GET", "/v2/ns/catalog/instances", { ...service, ...page });
      return { rows: /** @type {Instance[]} */ (found.instances), total: found.count };
    },
    [
      { title: "Address", cell: (instance) => code(addressOf(instance)) },
      {
        title: "State",
        cell: ({ healthy, enabled }) =>
          row(
            healthy ? badge("good", "Healthy") : badge("bad", "Unhealthy"),
            !enabled && badge("warn", "Disabled"),
          ),
      },
      { title: "Cluster", cell: ({ clusterName }) => clusterName },
      { title: "Weight", kind: "number", cell: ({ weight }) => String(weight) },
      { title: "Metadata", cell: ({ metadata }) => chips(metadata) },
      { title: "Actions", kind: "actions", cell: actions },
    ],
    () => "No instances.",
  );
  return instances;
}

/**
 * Opens the dialog that edits an instance. Only changed fields are sent, because each field that an
 * operator sets overrides what the instance registers.
 * @param {Service} service
 * @param {Instance} instance
 */
function edit(service, instance) {
  const fields = [
    field("Weight", "weight", {
      type: "number",
      min: 0,
      max: 10000,
      step: "any",
      value: instance.weight,
    }),
    metadataField(
      instance.metadata,
      "A JSON object. A key that the instance registers itself can be changed, but not removed.",
    ),
  ];
  /** @param {string} method @param {[string, string][]} entries */
  const editMetadata = async (method, entries) => {
    if (entries.length === 0) return;
    const [instances, metadata] = [[placeOf(instance)], Object.fromEntries(entries)].map((it) =>
      JSON.stringify(it),
    );
    const { updated } = await call(method, "/v2/ns/instance/metadata/batch", {
      ...service,
      instances,
      metadata,
    });
    if (updated.length === 0) throw new Error("The instance has gone.");
  };
  return ask(`Edit ${addressOf(instance)}`, "Save", fields, async ({ weight, metadata }) => {
    const [before, after] = [instance.metadata, readMetadata(metadata)];
    if (Number(weight) !== instance.weight) {
      await call("PATCH", "/v1/ns/instance", { ...service, ...placeOf(instance), weight });
    }
    await editMetadata(
      "PUT",
      Object.entries(after).filter(([key, value]) => before[key] !== value),
    );
    await editMetadata(
      "DELETE",
      Object.entries(before).filter(([key]) => !Object.hasOwn(after, key)),
    );
  });
}
