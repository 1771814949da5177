// Draws the frame around all pages, and picks the page that the URL names.

import { accountsPage, askForPassword } from "./accounts.js";
import { call, session } from "./api.js";
import { clusterPage } from "./cluster.js";
import { h, replace } from "./dom.js";
import { historyPage } from "./history.js";
import { loginPage } from "./login.js";
import { namespacesPage } from "./namespaces.js";
import { servicePage } from "./service.js";
import { servicesPage } from "./services.js";
import { button, heading, href, messageOf, row, select } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {(params: URLSearchParams, signal: AbortSignal) => Child[] | Promise<Child[]>} Page */

/** @type {Map<string, { page: Page, tab: string, isForAdmins?: boolean }>} */
const PAGES = new Map([
  ["services", { page: servicesPage, tab: "Services" }],
  ["service", { page: servicePage, tab: "Services" }],
  ["history", { page: historyPage, tab: "History" }],
  ["cluster", { page: clusterPage, tab: "Cluster", isForAdmins: true }],
  ["namespaces", { page: namespacesPage, tab: "Namespaces" }],
  ["accounts", { page: accountsPage, tab: "Accounts", isForAdmins: true }],
]);

const [bar, main] = [h("header", { class: "bar" }), h("main")];
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const [, name = "", query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const { page, tab } = PAGES.get(name) ?? { page: servicesPage, tab: "Services" };
  drawBar(tab);
  /** @type {Child[]} */
  let content;
  try {
    content = await (session.isWanted ? loginPage() : page(new URLSearchParams(query), signal));
  } catch (error) {
    content = [
      heading(tab),
      h("p", { class: "card empty error", role: "alert" }, messageOf(error)),
    ];
  }
  if (signal.aborted) return;
  replace(main, ...content);
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · Rollcall`;
  const first = main.querySelector("form")?.querySelector("input") ?? title;
  if (!main.contains(document.activeElement)) first?.focus();
}

/** @param {string} current */
function drawBar(current) {
  const { login } = session;
  const tabs = [...PAGES]
    .filter(
      ([name, { tab, isForAdmins }]) =>
        name === tab.toLowerCase() && !(isForAdmins && login?.globalAdmin === false),
    )
    .map(([name, { tab }]) =>
      h("a", { href: href(name), "aria-current": tab === current && "page" }, tab),
    );
  const logOut = () => (session.login = null);
  replace(
    bar,
    h(
      "span",
      { class: "brand" },
      h("img", { src: "rollcall/console/icon.svg", alt: "" }),
      "Rollcall",
    ),
    h("nav", {}, ...tabs),
    row(
      themes(),
      login &&
        button(login.username, () => askForPassword(login.username), {
          class: "quiet",
          title: "Change password",
        }),
      login && button("Log out", logOut, { class: "quiet" }),
    ),
  );
}

function themes() {
  const root = document.documentElement;
  const picker = select(
    "Theme",
    [
      ["", "System theme"],
      ["light", "Light"],
      ["dark", "Dark"],
    ],
    (root.dataset.theme = localStorage.getItem("theme") ?? ""),
    {
      class: "quiet",
      change: () => localStorage.setItem("theme", (root.dataset.theme = picker.value)),
    },
  );
  return picker;
}

document.body.append(bar, main);
const state = await call("GET", "/v1/console/server/state").catch(() => ({}));
const isLoginDue = () => state.auth_enabled === "true" && !session.login;
session.isWanted = isLoginDue();
session.addEventListener("change", () => {
  session.isWanted ||= isLoginDue();
  void show();
});
addEventListener("hashchange", () => {
  session.isWanted = isLoginDue();
  void show();
});
void show();
