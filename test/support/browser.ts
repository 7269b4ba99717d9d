import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, describe } from 'vitest';

// The headless shell is the same engine without the browser around it, and costs far less to start.
const executablePath =
  process.env.TEST_CHROMIUM ||
  ['chromium-headless-shell', 'chromium']
    .flatMap((program) => (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, program)))
    .find((path) => existsSync(path));

/** `describe`, or without a browser a skipped suite whose title says what is missing. */
export function describeInBrowser(title: string, suite: () => void): void {
  if (executablePath) describe(title, suite);
  else describe.skip(`${title} (skipped: no chromium on the PATH or in TEST_CHROMIUM)`, suite);
}

/** Starts headless Chromium with a fresh profile and none of its own background traffic. */
export function launchBrowser(): Promise<Browser> {
  if (!executablePath) throw new Error('Put chromium on the PATH, or its path in TEST_CHROMIUM.');
  return chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });
}

/** One browser for the enclosing `describeInBrowser` suite. Call the result inside a test. */
export function useBrowser(): () => Browser {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());
  return () => browser;
}
