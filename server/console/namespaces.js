// The namespaces page, and the control with which other pages pick a namespace.

import { call } from "./api.js";
import { h } from "./dom.js";
import { ask, confirm, field } from "./forms.js";
import { button, code, heading, href, pagedTable, row, rowButton, select } from "./widgets.js";

/** @typedef {{ namespace: string, namespaceShowName: string, namespaceDesc: string | null }} Namespace */

const ROUTE = "/v3/admin/core/namespace";
/** The value of the picker's "Another…" option. No namespace's id has a space. */
const OTHER = " ";

/** @returns {Promise<Namespace[]>} */
const list = () => call("GET", `${ROUTE}/list`);

/** @type {import("./app.js").Page} */
export function namespacesPage() {
  /** @param {Namespace} namespace */
  const actions = (namespace) => {
    const { namespace: namespaceId, namespaceShowName: name } = namespace;
    const remove = () =>
      confirm("Delete", name, "Its services stay.", () => call("DELETE", ROUTE, { namespaceId }));
    return row(
      rowButton("Edit", name, () => edit(namespace).then(namespaces.refresh)),
      rowButton("Delete", name, () => remove().then(namespaces.refresh)),
    );
  };
  /** @type {import("./widgets.js").View} */
  const namespaces = pagedTable(
    async ({ pageNo, pageSize }) => {
      const all = await list();
      return { rows: all.slice((pageNo - 1) * pageSize, pageNo * pageSize), total: all.length };
    },
    [
      {
        title: "Name",
        cell: (it) =>
          h("a", { href: href("services", { namespaceId: it.namespace }) }, it.namespaceShowName),
      },
      { title: "Id", cell: ({ namespace }) => code(namespace) },
      { title: "Description", cell: ({ namespaceDesc }) => namespaceDesc ?? "" },
      { title: "Actions", kind: "actions", cell: (it) => it.namespace !== "public" && actions(it) },
    ],
    () => "Your permissions reach no namespace.",
  );
  return [
    heading(
      "Namespaces",
      button("New namespace", () => edit().then(namespaces.refresh), { class: "primary" }),
    ),
    h("section", { class: "card" }, namespaces.element),
  ];
}

/**
 * Returns the namespace that `params` name, and a control that opens `page` for another namespace.
 * @param {string} page
 * @param {URLSearchParams} params
 */
export async function namespacePicker(page, params) {
  const names = new Map((await list()).map((it) => [it.namespace, it.namespaceShowName]));
  const namespaceId = params.get("namespaceId") || (names.keys().next().value ?? "public");
  if (!names.has(namespaceId)) names.set(namespaceId, namespaceId);
  /** @param {Record<string, string>} choice */
  const open = async (choice) =>
    (location.hash = href(page, { ...Object.fromEntries(params), ...choice }));
  const change = () => {
    if (picker.value !== OTHER) return open({ namespaceId: picker.value });
    picker.value = namespaceId;
    const id = field(
      "Id",
      "namespaceId",
      {},
      "Clients may use a namespace that was never created.",
    );
    return ask("Open a namespace", "Open", [id], open);
  };
  /** @type {HTMLSelectElement} */
  const picker = select("Namespace", [...names, [OTHER, "Another…"]], namespaceId, {
    "data-key": "namespace",
    change,
  });
  return { namespaceId, picker };
}

/** @param {Namespace} [existing] */
function edit(existing) {
  const fields = [
    field("Name", "namespaceName", { value: existing?.namespaceShowName }),
    !existing &&
      field(
        "Id",
        "namespaceId",
        { required: false },
        "What clients are given. Leave it blank for a random one.",
      ),
    field("Description", "namespaceDesc", {
      required: false,
      value: existing?.namespaceDesc ?? "",
    }),
  ];
  return existing
    ? ask("Edit namespace", "Save", fields, (values) =>
        call("PUT", ROUTE, { ...values, namespaceId: existing.namespace }),
      )
    : ask("New namespace", "Create", fields, (values) => call("POST", ROUTE, values));
}
