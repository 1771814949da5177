import { call, session } from "./api.js";
import { h } from "./dom.js";
import { field, form } from "./forms.js";

export function loginPage() {
  const fields = [
    field("User name", "username", { autocomplete: "username" }),
    field("Password", "password", { type: "password", autocomplete: "current-password" }),
  ];
  const logIn = form(fields, [h("button", { class: "primary" }, "Log in")], async (values) => {
    const login = await call("POST", "/v1/auth/login", values);
    if (login.accessToken === "AUTH_DISABLED") {
      throw new Error(
        "Auth is off. Accounts take the login of an administrator, made with ROLLCALL_ADMIN_PASSWORD.",
      );
    }
    session.isWanted = false;
    session.login = login;
  });
  return [h("section", { class: "card login" }, h("h1", {}, "Log in"), logIn)];
}
