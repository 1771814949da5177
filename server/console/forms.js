// Forms, and the dialogs that hold them.

import { focusOn, h } from "./dom.js";
import { button, messageOf, row } from "./widgets.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @typedef {(values: Record<string, string>) => Promise<unknown>} Submit */

/** @param {string} label @param {Child} control @param {string} [hint] */
export const labelled = (label, control, hint) =>
  h("label", {}, h("span", {}, label), control, hint ? h("small", {}, hint) : null);

/** @param {string} label @param {string} name @param {Attributes} attributes @param {string} [hint] */
export const field = (label, name, attributes = {}, hint) =>
  labelled(label, h("input", { name, required: true, autocomplete: "off", ...attributes }), hint);

/** @param {Record<string, string>} metadata @param {string} hint */
export const metadataField = (metadata, hint) =>
  labelled(
    "Metadata",
    h(
      "textarea",
      { name: "metadata", rows: 7, spellcheck: "false" },
      JSON.stringify(metadata, null, 2),
    ),
    hint,
  );

/**
 * @param {string} text What the field above holds.
 * @returns {Record<string, string>}
 */
export function readMetadata(text) {
  let metadata;
  try {
    metadata = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The metadata is not JSON: ${messageOf(error)}`, { cause: error });
  }
  if (typeof metadata !== "object" || metadata === null || Array.isArray(metadata)) {
    throw new Error('The metadata must be an object, such as {"zone": "east"}.');
  }
  return metadata;
}

/**
 * Makes a form that calls `submit`, and shows the error if that fails.
 * @param {Child[]} fields
 * @param {Child[]} buttons
 * @param {Submit} submit
 */
export function form(fields, buttons, submit) {
  const failure = h("p", { class: "error", role: "alert" });
  const element = h("form", {}, ...fields, failure, row(...buttons));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    [element.ariaBusy, failure.textContent] = ["true", ""];
    const values = [...new FormData(element)].map(([name, value]) => [name, String(value)]);
    await submit(Object.fromEntries(values)).catch(
      (error) => (failure.textContent = messageOf(error)),
    );
    element.ariaBusy = null;
  });
  return element;
}

/**
 * Opens a dialog with a form. Completes when the dialog has closed.
 * @param {string} title
 * @param {string} verb
 * @param {Child[]} fields
 * @param {Submit} submit
 */
export async function ask(title, verb, fields, submit) {
  const opener = document.activeElement?.getAttribute("data-key");
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title));
  const isHarmful = verb === "Delete" || verb === "Remove";
  const buttons = [
    button("Cancel", () => dialog.close()),
    h("button", { class: isHarmful ? "danger" : "primary" }, verb),
  ];
  dialog.append(form(fields, buttons, (values) => submit(values).then(() => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  // The button that opened the dialog may have been redrawn, so its replacement gets the focus.
  if (opener && document.activeElement === document.body) focusOn(document.body, opener);
}

/**
 * @param {"Delete" | "Remove"} verb
 * @param {string} subject
 * @param {string} consequence
 * @param {Submit} submit
 */
export const confirm = (verb, subject, consequence, submit) =>
  ask(`${verb} ${subject}?`, verb, [h("p", {}, consequence)], submit);
