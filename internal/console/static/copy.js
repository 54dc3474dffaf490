// Implements the Copy buttons. Everything else in the console works without JavaScript.

const FEEDBACK_DURATION_MS = 1500;

for (const command of document.querySelectorAll(".command")) {
  const code = /** @type {HTMLElement} */ (command.querySelector("code"));
  const button = /** @type {HTMLButtonElement} */ (command.querySelector("button"));
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // The Clipboard API is available only over HTTPS and on localhost.
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), FEEDBACK_DURATION_MS);
  });
}
