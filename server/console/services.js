// The services of one namespace.

import { call } from "./api.js";
import { h } from "./dom.js";
import { ask, field, labelled } from "./forms.js";
import { namespacePicker } from "./namespaces.js";
import { badge, button, count, heading, href, keepFresh, pagedTable, select } from "./widgets.js";

/** @typedef {{ name: string, groupName: string, ipCount: number, healthyInstanceCount: number,
 *   clusterCount: number, triggerFlag: string }} Summary */

/** @type {import("./app.js").Page} */
export async function servicesPage(params, signal) {
  const { namespaceId, picker } = await namespacePicker("services", params);
  /** @param {string} name @param {string} label */
  const searchBox = (name, label) => {
    const input = () => {
      params.set(name, box.value);
      history.replaceState(null, "", `#/services?${params}`);
      void services.rewind();
    };
    const value = params.get(name) ?? "";
    const box = h("input", {
      type: "search",
      "aria-label": label,
      placeholder: label,
      value,
      input,
    });
    return box;
  };
  /** @param {string} name */
  const containing = (name) => {
    const text = params.get(name)?.trim();
    return text ? `(?i)${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}` : undefined;
  };

  const services = pagedTable(
    async (page) => {
      const search = { serviceNameParam: containing("name"), groupNameParam: containing("group") };
      const found = await call("GET", "/v1/ns/catalog/services", {
        namespaceId,
        ...search,
        ...page,
      });
      return { rows: /** @type {Summary[]} */ (found.serviceList), total: found.count };
    },
    [
      {
        title: "Service",
        cell: ({ name, groupName }) => {
          const to = href("service", { namespaceId, groupName, serviceName: name });
          return h("a", { href: to, "data-key": to }, name);
        },
      },
      { title: "Group", cell: ({ groupName }) => groupName },
      { title: "State", cell: state },
      { title: "Instances", kind: "number", cell: ({ ipCount }) => count(ipCount) },
      {
        title: "Healthy",
        kind: "number",
        cell: ({ healthyInstanceCount }) => count(healthyInstanceCount),
      },
      { title: "Clusters", kind: "number", cell: ({ clusterCount }) => count(clusterCount) },
    ],
    () =>
      containing("name") || containing("group")
        ? "No service matches."
        : "No services yet. One appears here as soon as an instance registers.",
  );
  keepFresh([services], signal, 5000);

  const tools = [
    picker,
    searchBox("name", "Search by name"),
    searchBox("group", "Search by group"),
  ];
  return [
    heading(
      "Services",
      ...tools,
      button("New service", () => create(namespaceId), { class: "primary" }),
    ),
    h("section", { class: "card" }, services.element),
  ];
}

/** @param {Summary} service */
function state({ ipCount, healthyInstanceCount, triggerFlag }) {
  if (ipCount === 0) return badge("plain", "Empty");
  if (healthyInstanceCount === ipCount) return badge("good", "Healthy");
  if (triggerFlag === "true") return badge("warn", "Protected");
  return healthyInstanceCount === 0 ? badge("bad", "Down") : badge("warn", "Degraded");
}

/** @param {string} namespaceId */
function create(namespaceId) {
  const kind = select(
    "Instances",
    [
      ["true", "Ephemeral"],
      ["false", "Persistent"],
    ],
    "true",
    { name: "ephemeral" },
  );
  const fields = [
    field("Name", "serviceName"),
    field("Group", "groupName", { value: "DEFAULT_GROUP" }),
    labelled(
      "Instances",
      kind,
      "Ephemeral ones go with their client. Persistent ones stay, and are probed.",
    ),
  ];
  return ask("New service", "Create", fields, async ({ ephemeral, ...names }) => {
    await call("POST", "/v2/ns/service", { namespaceId, ephemeral, ...names });
    location.hash = href("service", { namespaceId, ...names });
  });
}
