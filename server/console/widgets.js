// The parts that pages are made of.

import { pause } from "./api.js";
import { h, replace } from "./dom.js";

/** @import { Attributes, Child } from "./dom.js" */
/**
 * @template Row
 * @typedef {{ title: string, cell: (row: Row) => Child, kind?: "number" | "actions" }} Column
 */
/** @typedef {{ element: HTMLElement, refresh: () => Promise<void> }} View */

export const PAGE_SIZE = 25;

/** @param {number | null} number */
export const count = (number) => number?.toLocaleString("en") ?? "–";

/** @param {number | undefined} ms */
export const millis = (ms) => (ms === undefined ? "–" : `${Number(ms.toPrecision(2))} ms`);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} page @param {Record<string, string>} params */
export const href = (page, params = {}) => `#/${page}?${new URLSearchParams(params)}`;

/** @param {Child} text */
export const code = (text) => h("span", { class: "code" }, text);

/** @param {"good" | "warn" | "bad" | "plain"} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/** @param {string} title @param {Child[]} tools */
export const heading = (title, ...tools) =>
  h("header", {}, h("h1", { tabindex: -1 }, title), row(...tools));

/** @param {string} title @param {Child} body @param {Child[]} tools */
export const card = (title, body, ...tools) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h2", {}, title), row(...tools)),
    body,
  );

/** @param {[label: string, value: Child][]} pairs */
export const figures = (pairs) =>
  h(
    "dl",
    { class: "figures" },
    ...pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );

/** @param {Record<string, string>} metadata */
export const chips = (metadata) =>
  row(
    ...Object.entries(metadata).map(([key, value]) =>
      h("span", { class: "chip" }, `${key}=${value}`),
    ),
  );

/**
 * A button that runs `action`, and shows the error if that fails.
 * @param {string} text
 * @param {() => unknown} action
 * @param {Attributes} attributes
 */
export function button(text, action, attributes = {}) {
  const click = async () => {
    try {
      await action();
    } catch (error) {
      const toast = h("p", { class: "toast", role: "alert" }, messageOf(error));
      document.body.append(toast);
      await pause(6000);
      toast.remove();
    }
  };
  return h("button", { type: "button", "data-key": text, click, ...attributes }, text);
}

/** A button in a table, whose name says which row it is for.
 * @param {string} text @param {string} subject @param {() => unknown} action @param {string} [key] */
export const rowButton = (text, subject, action, key = text) =>
  button(text, action, {
    class: "quiet",
    "aria-label": `${text} ${subject}`,
    "data-key": `${key} ${subject}`,
  });

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} value
 * @param {Attributes} attributes
 */
export const select = (label, options, value, attributes) =>
  h(
    "select",
    { "aria-label": label, ...attributes },
    ...options.map(([option, text]) =>
      h("option", { value: option, selected: option === value }, text),
    ),
  );

/**
 * Shows what `load` gives, and draws it again only when that has changed.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child[]} draw
 * @returns {View}
 */
export function view(load, draw) {
  const element = h("div", {}, h("p", { class: "empty" }, "Loading…"));
  let [shown, latest] = ["", 0];
  const refresh = async () => {
    const number = ++latest;
    const outcome = await load().then(
      (data) => ({ data }),
      (error) => ({ error: messageOf(error) }),
    );
    const text = JSON.stringify(outcome);
    if (number !== latest || text === shown) return;
    shown = text;
    if ("data" in outcome) replace(element, ...draw(outcome.data));
    else replace(element, h("p", { class: "empty error", role: "alert" }, outcome.error));
  };
  void refresh();
  return { element, refresh };
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {Child} empty
 */
export function table(columns, rows, empty) {
  if (rows.length === 0) return h("p", { class: "empty" }, empty);
  const head = columns.map(({ title, kind }) =>
    h("th", { scope: "col", class: kind }, h("span", {}, title)),
  );
  const body = rows.map((one) =>
    h("tr", {}, ...columns.map(({ cell, kind }) => h("td", { class: kind }, cell(one)))),
  );
  return h(
    "div",
    { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body)),
  );
}

/**
 * @template Row
 * @param {(page: { pageNo: number, pageSize: number }) => Promise<{ rows: Row[], total: number }>} load
 * @param {Column<Row>[]} columns
 * @param {() => Child} empty
 * @param {number} pageSize
 * @returns {View & { rewind: () => Promise<void> }}
 */
export function pagedTable(load, columns, empty, pageSize = PAGE_SIZE) {
  let wanted = 1;
  /** @param {number} total */
  const lastOf = (total) => Math.max(1, Math.ceil(total / pageSize));
  /** @param {number} pageNo */
  const turnTo = (pageNo) => {
    wanted = pageNo;
    return paged.refresh();
  };
  /** @type {View} */
  const paged = view(
    async () => {
      let page = await load({ pageNo: wanted, pageSize });
      // If the list has shrunk so that the wanted page is gone, the last page is shown instead.
      if (wanted > lastOf(page.total))
        page = await load({ pageNo: (wanted = lastOf(page.total)), pageSize });
      return { ...page, pageNo: wanted, empty: empty() };
    },
    ({ rows, total, pageNo, empty }) => {
      const [first, last] = [(pageNo - 1) * pageSize + 1, lastOf(total)];
      /** @param {string} text @param {number} to */
      const turn = (text, to) =>
        pagerButton(text, to !== pageNo && to >= 1 && to <= last, () => turnTo(to));
      const turns = [
        turn("First", 1),
        turn("Previous", pageNo - 1),
        turn("Next", pageNo + 1),
        turn("Last", last),
      ];
      const range = `${count(first)}–${count(first + rows.length - 1)} of ${count(total)}`;
      return [table(columns, rows, empty), last > 1 && h("footer", {}, range, row(...turns))];
    },
  );
  return { ...paged, rewind: () => turnTo(1) };
}

/** A button that turns a table's page. Where it does not apply, it is only marked `aria-disabled`,
 * because a `disabled` button would lose the keyboard's focus.
 * @param {string} text @param {boolean} applies @param {() => unknown} action */
export const pagerButton = (text, applies, action) =>
  button(text, () => applies && action(), { class: "quiet", "aria-disabled": String(!applies) });

/** @param {View[]} views */
export const refreshAll = (views) => Promise.all(views.map(({ refresh }) => refresh()));

/**
 * Refreshes `views` every `ms`, while the tab is visible.
 * @param {View[]} views
 * @param {AbortSignal} signal
 * @param {number} ms
 */
export function keepFresh(views, signal, ms) {
  const timer = setInterval(() => {
    if (signal.aborted) clearInterval(timer);
    else if (!document.hidden) void refreshAll(views);
  }, ms);
}
