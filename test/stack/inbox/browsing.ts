import axe from 'axe-core';
import type { BrowserContextOptions, Page } from 'playwright-core';
import { afterEach, expect } from 'vitest';
import { useBrowser } from '../../support/browser.js';
import type { useInbox } from './host.js';

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1180, height: 800 };

export type Browsing = ReturnType<typeof useBrowsing>;

/** One browser on one inbox, for all the modules of a suite. A script error or a breach of the CSP fails the test. */
export function useBrowsing(host: ReturnType<typeof useInbox>) {
  const browser = useBrowser();
  const complaints: string[] = [];
  afterEach(async () => {
    await Promise.all(
      browser()
        .contexts()
        .map((context) => context.close()),
    );
    expect(complaints.splice(0)).toEqual([]);
  });

  async function open(url: string, options: BrowserContextOptions = {}) {
    const page = await (await browser().newContext({ viewport: DESKTOP, ...options })).newPage();
    page.setDefaultTimeout(60_000);
    page.on('pageerror', ({ message }) => complaints.push(message));
    page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && complaints.push(line.text()));
    await page.goto(url);
    return page;
  }

  async function signIn(account: string, url = host.url, options: BrowserContextOptions = {}) {
    const page = await open(url, options);
    await page.getByRole('link', { name: /^Sign in with/ }).click();
    await page.locator('[name=account]').fill(account);
    await page.keyboard.press('Enter');
    await page.getByRole('button', { name: 'Sign out' }).waitFor();
    return page;
  }

  return { host, open, signIn };
}

export async function tabTo(page: Page, text: string) {
  await page.waitForLoadState();
  for (let presses = 0; presses < 40; presses += 1) {
    await page.keyboard.press('Tab');
    if ((await page.locator(':focus').allTextContents()).join().includes(text)) return;
  }
  throw new Error(`The keyboard does not reach ${text}`);
}

/** On a phone and then a desktop. Set TEST_SCREENSHOTS to a folder to keep a picture of each page that is checked. */
export async function expectAccessible(page: Page, name: string) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [colorScheme, size] of [
    ['dark', PHONE],
    ['light', DESKTOP],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    const found = 'axe.run().then((r) => r.violations.map((v) => v.id + " " + v.nodes[0].html))';
    expect(await page.evaluate(found), `${name}, ${colorScheme}`).toEqual([]);
    expect(await page.evaluate('document.documentElement.scrollWidth'), name).toBeLessThanOrEqual(size.width);
    const folder = process.env.TEST_SCREENSHOTS;
    if (folder)
      await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png`, fullPage: true, caret: 'initial' });
  }
}
