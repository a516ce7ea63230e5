// The sign-in form. It leaves the URL unchanged, so a shared link opens after the sign-in.

import { postJson } from "../api.js";
import { updateDocumentTitle } from "../document-title.js";
import { h, renderField, setChildren } from "../dom.js";

/** Renders the form in `main`, and resolves when the user has signed in. */
export function promptForSignIn(main) {
  updateDocumentTitle({ name: "Sign in" });
  const { promise, resolve } = Promise.withResolvers();
  const createInput = (name, attributes) => h("input", { name, required: true, ...attributes });
  const userInput = createInput("user", { autocomplete: "username", autocapitalize: "none" });
  const passwordInput = createInput("password", {
    type: "password",
    autocomplete: "current-password",
  });
  const errorMessage = h("p.error", { role: "alert" });
  const submitButton = h("button.primary", "Sign in");

  async function onsubmit(event) {
    event.preventDefault();
    errorMessage.replaceChildren();
    submitButton.disabled = true; // a second response would clear the view that the first opened
    try {
      await postJson("sign-in", { user: userInput.value, password: passwordInput.value });
      main.replaceChildren();
      resolve();
    } catch (error) {
      setChildren(errorMessage, error.message);
      submitButton.disabled = false;
      passwordInput.select();
    }
  }

  const heading = [h("h1", "Sign in"), h("p.lead", "No alert is shown here until you do.")];
  const fields = [renderField("Name", userInput), renderField("Password", passwordInput)];
  const content = [heading, fields, errorMessage, submitButton];
  setChildren(main, h("form.panel.sign-in", { onsubmit, method: "post" }, content));
  userInput.focus();
  return promise;
}
