// Users, the roles that they have, and the permissions of those roles.

import { call } from "./api.js";
import { ask, confirm, field, labelled } from "./forms.js";
import {
  button,
  card,
  code,
  heading,
  pagedTable,
  refreshAll,
  row,
  rowButton,
  select,
} from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Column, View } from "./widgets.js" */
/** @typedef {Record<string, string>} Entry */

/** @type {Record<string, string>} */
const ACTIONS = { r: "Read", w: "Write", rw: "Read and write" };
const NEW_PASSWORD = { type: "password", autocomplete: "new-password" };

/** @type {import("./app.js").Page} */
export function accountsPage() {
  /** @type {View[]} */
  const views = [];
  const refresh = () => refreshAll(views);

  /**
   * @param {"user" | "role" | "permission"} kind
   * @param {{ title: string, columns: Column<Entry>[], fields: () => Child[], consequence: string,
   *   nameOf: (entry: Entry) => string, more?: (entry: Entry) => Child }} part
   */
  const section = (kind, { title, columns, fields, consequence, nameOf, more }) => {
    const route = `/v3/auth/${kind}`;
    /** @param {Entry} entry */
    const actions = (entry) => {
      const isFixed = entry.username === "nacos" && (entry.role ?? "ROLE_ADMIN") === "ROLE_ADMIN";
      const remove = () =>
        confirm("Delete", nameOf(entry), consequence, () => call("DELETE", route, entry));
      return row(
        more?.(entry) ?? null,
        !isFixed && rowButton("Delete", nameOf(entry), () => remove().then(refresh)),
      );
    };
    const entries = pagedTable(
      async (page) => {
        const found = await call("GET", `${route}/list`, page);
        return { rows: found.pageItems, total: found.totalCount };
      },
      [...columns, { title: "Actions", kind: "actions", cell: actions }],
      () => `No ${kind}s yet.`,
      10,
    );
    views.push(entries);
    const add = () =>
      ask(`New ${kind}`, "Create", fields(), (values) => call("POST", route, values)).then(refresh);
    return card(title, entries.element, button(`New ${kind}`, add));
  };

  /** @type {Column<Entry>[]} */
  const [user, role] = [
    { title: "User", cell: ({ username }) => username },
    { title: "Role", cell: ({ role }) => role },
  ];
  return [
    heading("Accounts"),
    section("user", {
      title: "Users",
      columns: [user],
      fields: () => [field("User name", "username"), field("Password", "password", NEW_PASSWORD)],
      consequence: "Its logins and subscriptions end at once.",
      nameOf: ({ username }) => `user ${username}`,
      more: ({ username }) =>
        rowButton("Set password", `of ${username}`, () => askForPassword(username)),
    }),
    section("role", {
      title: "Roles",
      columns: [role, user],
      fields: () => [
        field("Role", "role", {}, "ROLE_ADMIN may do anything."),
        field("User name", "username"),
      ],
      consequence: "The user loses what this role permits.",
      nameOf: ({ role, username }) => `role ${role} of ${username}`,
    }),
    section("permission", {
      title: "Permissions",
      columns: [
        role,
        { title: "Resource", cell: ({ resource }) => code(resource) },
        { title: "Action", cell: ({ action }) => ACTIONS[action] },
      ],
      fields: () => [
        field("Role", "role"),
        field(
          "Resource",
          "resource",
          { value: "public:*:*" },
          "namespace:group:naming/service, with * for any.",
        ),
        labelled("Action", select("Action", Object.entries(ACTIONS), "rw", { name: "action" })),
      ],
      consequence: "Subscriptions that rely on it end.",
      nameOf: ({ role, resource }) => `permission ${resource} of ${role}`,
    }),
  ];
}

/** @param {string} username */
export function askForPassword(username) {
  return ask(
    `Password of ${username}`,
    "Save",
    [
      field("New password", "newPassword", NEW_PASSWORD),
      field(
        "Keep running applications logged in",
        "keepLogins",
        { type: "checkbox", value: "true", required: false },
        "Otherwise the user's logins and subscriptions end at once.",
      ),
    ],
    (values) => call("PUT", "/v3/auth/user", { username, ...values }),
  );
}
