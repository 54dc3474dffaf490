// Tests the console in headless Chromium. TestInChromium in internal/console serves the pages and runs this.
import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";

/** @type {Record<"chromium" | "screenshots" | "tokenSuffix" | "markup" | "provider" | "withOIDC" | "populated" | "empty" | "unavailable", string>} */
const config = JSON.parse(process.argv[2]);
const WIDE = { width: 1280, height: 800 };
const NARROW = { width: 320, height: 640 };

await using browser = await chromium.launch({ executablePath: config.chromium, args: ["--disable-gpu", "--disable-quic"] });
const origins = [config.populated, config.empty, config.unavailable, config.withOIDC, config.provider];

// Chromium logs each violation of the content security policy, and each file that fails to load, as an error.
/** @type {string[]} */
const errors = [];

/**
 * Opens a page in a new browser context.
 * @param {string} [role] the role whose token is given at the password prompt
 */
async function openPage(role) {
  const opened = await browser.newPage({
    viewport: NARROW,
    httpCredentials: role ? { username: "", password: role + config.tokenSuffix } : undefined,
    permissions: ["clipboard-read", "clipboard-write"],
  });
  opened.setDefaultTimeout(60_000);
  opened.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  opened.on("pageerror", (error) => errors.push(error.message));
  opened.on("request", (request) => {
    const url = new URL(request.url());
    if (!origins.includes(url.origin) || url.pathname === "/injected") errors.push(`requested ${url}`);
  });
  return opened;
}

let page = await openPage("viewer");

/**
 * Opens a page, which must contain expectedText and fit a narrow screen.
 * @param {string} name
 * @param {string} url
 * @param {string} expectedText
 */
async function checkPage(name, url, expectedText) {
  await page.goto(url);
  await checkCurrentPage(name, expectedText);
}

/**
 * @param {string} name
 * @param {string} expectedText
 */
async function checkCurrentPage(name, expectedText) {
  await page.getByText("As of").waitFor();
  assert.ok((await page.innerText("main")).includes(expectedText), `${name} lacks ${expectedText}`);
  assert.match(await page.title(), / · ehbilling$/);
  await page.evaluate(() => document.querySelectorAll("details").forEach((details) => (details.open = true)));
  const overflowing = await page.evaluate(() =>
    [...document.querySelectorAll("html, .card")].filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.textContent),
  );
  assert.deepEqual(overflowing, [], `${name} overflows`);
  for (const size of config.screenshots ? [WIDE, NARROW] : []) {
    await page.setViewportSize(size);
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(config.screenshots, `${name}-${size.width}-${colorScheme}.png`), fullPage: true });
    }
  }
}

/**
 * Presses Tab until the selector has the focus, and checks that the focus outline is visible.
 * @param {string} selector
 */
async function tabTo(selector) {
  for (let presses = 0; presses < 30; presses++) {
    await page.keyboard.press("Tab");
    const outline = await page.evaluate((expected) => {
      const focused = document.activeElement;
      return focused?.matches(expected) && getComputedStyle(focused).outlineStyle;
    }, selector);
    if (outline) return assert.equal(outline, "solid", `${selector} hides its focus`);
  }
  assert.fail(`Tab never reaches ${selector}`);
}

/** @param {string} urlPattern the URL that Enter must navigate to */
async function pressEnter(urlPattern) {
  await page.keyboard.press("Enter");
  await page.waitForURL(urlPattern);
}

await checkPage("empty", config.empty, "no charges yet");
await checkPage("empty-charges", `${config.empty}/charges`, "no charges yet");
await checkPage("unavailable", config.unavailable, "The ledger cannot be read");
await checkPage("charges", `${config.populated}/charges`, config.markup);
await checkPage("charge", `${config.populated}/charges/chg_held`, config.markup);
await checkPage("dead-letters", `${config.populated}/dead-letters`, config.markup);
await checkPage("dead-letter", `${config.populated}/dead-letters/dl_binary`, config.markup);
await checkPage("overview", config.populated, config.markup);

// From the overview to a declined charge's command, with no mouse.
await tabTo("nav a[href='/charges']");
await pressEnter("**/charges");
await tabTo("input[name=q]");
await page.keyboard.insertText("acc-declined");
await pressEnter("**/charges?q=acc-declined*");
await tabTo("td a");
await pressEnter("**/charges/chg_declined");
await tabTo(".command button");
await page.keyboard.press("Enter");
await page.getByText("Copied").waitFor();
assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "ehbilling charges retry chg_declined");
assert.equal(await page.locator("a[href^='/actions/']").count(), 0, "a viewer is offered an action");

/**
 * Clicks a link or button, and waits for the page that it loads.
 * @param {"link" | "button"} role
 * @param {string} name
 */
async function clickAndLoad(role, name) {
  await Promise.all([page.waitForEvent("load"), page.getByRole(role, { name, exact: true }).click()]);
}

/** @param {string} verb the label of the button that confirms the preview */
async function confirmAction(verb) {
  await page.getByLabel("Note for the history").fill("ticket 7");
  await clickAndLoad("button", verb);
}

// An operator ends the pause, approves a run and retries one charge.
page = await openPage("operator");
await checkPage("operator-overview", config.populated, "Paused since");
await clickAndLoad("link", "Resume…");
await confirmAction("Resume");
await clickAndLoad("link", "Approve the run…");
await checkCurrentPage("operator-preview", "Would approve 2 charges");
await confirmAction("Approve");
await checkCurrentPage("operator-result", "Approved 2 charges");
await checkPage("operator-list", `${config.populated}/charges?state=declined`, "Act on every matching row");
await clickAndLoad("link", "acc-declined");
await clickAndLoad("link", "Retry…");
await confirmAction("Retry");
await checkCurrentPage("operator-charge", "otto");

// An admin signs in through the provider, adjusts a paid charge and signs out.
page = await openPage();
await checkPage("admin-charge", `${config.withOIDC}/charges/chg_2`, "pi_second");
await clickAndLoad("link", "Adjust…");
await page.getByLabel("The correct total").fill("7.50");
await clickAndLoad("button", "Update the preview");
await checkCurrentPage("admin-preview", "To refund: 1 refund for 2.50 USD");
await confirmAction("Adjust");
assert.match(await page.innerText("main"), /Ada Lovelace \(ada@example\.com\).*ticket 7/);
assert.deepEqual(errors, []);
await clickAndLoad("button", "Sign out");
assert.deepEqual(await page.context().cookies(), []);
