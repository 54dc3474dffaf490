// Tests payment links in headless Chromium. TestInChromium in internal/paylink serves the pages and runs this.
import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";

/** @type {Record<"chromium" | "screenshots" | "merchant" | "authenticate" | "abandon" | "doubleClick" | "newCard" | "noCard", string>} */
const config = JSON.parse(process.argv[2]);

await using browser = await chromium.launch({ executablePath: config.chromium, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 320, height: 640 } });
page.setDefaultTimeout(60_000);

/** @type {string[]} */
const errors = [];
page.on("console", (message) => /Content Security Policy/i.test(message.text()) && errors.push(message.text()));
page.on("request", (request) => request.headers().referer?.includes("/pay/") && errors.push(`${request.url()} got a link as its referrer`));

/**
 * Waits for a page of a link, which must fit a phone and have no script.
 * @param {string} heading
 */
async function checkPage(heading) {
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
  assert.equal(await page.locator("script").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `"${heading}" overflows`);
  for (const colorScheme of config.screenshots ? /** @type {const} */ (["dark", "light"]) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(config.screenshots, `${heading.replaceAll(" ", "-")}-${colorScheme}.png`), fullPage: true });
  }
}

/** @param {string} name */
async function clickButton(name) {
  await page.getByRole("button", { name, exact: true }).click();
}

/** @param {string} link the address at which the customer must end */
async function approveAtBank(link) {
  await clickButton("Approve");
  await checkPage("Paid");
  assert.equal(page.url(), link);
}

await page.goto(config.authenticate);
await checkPage("Approve your payment");
assert.ok((await page.innerText("main")).includes(config.merchant));
await clickButton("Approve with your bank");
await approveAtBank(config.authenticate);

// The customer leaves the bank's page, and opens the link again.
await page.goto(config.abandon);
await clickButton("Approve with your bank");
await page.getByText("Simulated bank").waitFor();
await page.goto(config.abandon);
await clickButton("Approve with your bank");
await approveAtBank(config.abandon);

// The second submission cancels the first request. Playwright's own clicks would wait for that navigation.
await page.goto(config.doubleClick);
let postCount = 0;
page.on("request", (request) => request.method() === "POST" && request.url() === config.doubleClick && postCount++);
await page.evaluate(() => {
  document.querySelector("button")?.click();
  setTimeout(() => document.querySelector("button")?.click(), 150);
});
await approveAtBank(config.doubleClick);
assert.equal(postCount, 2);

// The customer leaves Checkout once, and then saves a card that needs authentication.
await page.goto(config.newCard);
await clickButton("Pay with another card");
await page.getByRole("link", { name: "Back" }).click();
await checkPage("Your payment was declined");
await clickButton("Pay with another card");
await clickButton("Save a card that needs authentication");
await approveAtBank(config.newCard);

await page.goto(config.noCard);
await checkPage("Add a card to pay");
await clickButton("Pay with a card");
await clickButton("Save a valid card");
await checkPage("Paid");

await page.goto(`${config.noCard}x`);
await checkPage("This link is invalid or has expired");

assert.deepEqual(errors, []);
