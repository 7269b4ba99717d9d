import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { promisify } from 'node:util';
import { getRequestListener } from '@hono/node-server';
import { GuardedClient } from 'guarded-actions';
import type { Page } from 'playwright-core';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { findTemporalBinary } from '../../../src/local/temporal-binary.js';
import { createCodecServer, operatorTokens } from '../../../src/server/codec/index.js';
import { payout, refund, reviewer } from '../../support/actions.js';
import { describeInBrowser, useBrowser } from '../../support/browser.js';
import { addWorker, eventually, reaches, request, useStack } from '../../support/stack.js';
import { listen } from './ports.js';

const TOKEN = 'operator-token-of-32-characters-x';
const CHARGE = 'ch_3NqK8w';
const [WAITING, EXECUTED] = ['refund:order-1042', 'refund:order-1041'];
const run = promisify(execFile);
const fixture = useStack();

const temporal = async (...args: string[]) =>
  (await run((await findTemporalBinary()) as string, [...args, '--address', fixture.stack.temporalAddress])).stdout;

function codecListener() {
  const { secrets, temporalUiUrl: origin } = fixture.stack;
  const server = createCodecServer({ payloadKeys: secrets.payloadKeys, origin, authenticate: operatorTokens([TOKEN]) });
  return getRequestListener(server.fetch, { overrideGlobalObjects: false });
}

beforeAll(async () => {
  const start = async (action, operationId: string, amount: number, status: string, more = {}) =>
    reaches(
      await fixture.stack.client.start(action, request(amount, { chargeId: CHARGE }, { operationId, ...more })),
      status,
    );
  // Each of the others differs from the first in what one filter tests.
  await Promise.all([
    start(refund, 'order-1042', 250, 'awaiting_review'),
    start(refund, 'order-1041', 25, 'executed'),
    start(refund, 'order-1043', 250, 'awaiting_review', { agent: { id: 'billing-agent' } }),
    start(payout, 'invoice-7', 250, 'awaiting_review'),
  ]);
});

test('a namespace without the search attributes gets a command that mends it', async () => {
  const { stack } = fixture;
  const namespace = 'bare';
  await temporal('operator', 'namespace', 'create', '--namespace', namespace);
  const { payloadKeys } = stack.secrets;
  const client = new GuardedClient({ connection: stack.temporal.connection, namespace, payloadKeys });
  const missing = { code: 'SEARCH_ATTRIBUTES_MISSING', message: expect.stringContaining('tcld namespace') };
  await eventually(() => expect(client.start(refund, request(20))).rejects.toMatchObject(missing));
  const error = await addWorker(stack, { actions: [], namespace }).catch((thrown) => thrown);
  expect(error).toMatchObject(missing);

  await temporal(...error.message.match(/^ {2}temporal (.+)$/m)[1].split(' '));
  await eventually(() => client.start(refund, request(20)));
  await (await eventually(() => addWorker(stack, { actions: [], namespace }))).stop();
});

const manual = readFileSync(new URL('../../../docs/temporal-ui.md', import.meta.url), 'utf8');

test("the manual's command reads a run that still waits, through either codec server", async () => {
  const codec = await listen(createServer(codecListener()));
  onTestFinished(codec.close);
  const command = manual.match(/^temporal (workflow .+?) --codec-endpoint/m)[1].split(' ');
  const withToken = ['--codec-endpoint', codec.url, '--codec-auth', `Bearer ${TOKEN}`];
  for (const flags of [withToken, ['--codec-endpoint', fixture.stack.codecUrl]])
    expect(await temporal(...command, ...flags)).toContain(CHARGE);
});

test("the manual's filter leaves out a terminated run that has been settled since", async () => {
  const { client, reviews } = fixture.stack;
  const [open, settled] = await Promise.all([1, 2].map(() => client.start(refund, request(5, { mode: 'fail' }))));
  await Promise.all([open, settled].map((each) => reaches(each, 'ambiguous')));
  await client.temporal.workflow.getHandle(settled.id).terminate();
  await reviews.resolve(settled.id, { reviewer: reviewer('on-call'), resolution: 'done', reference: 're_found' });
  const query = manual.match(/`(GuardedStatus IN .+?)`/)[1];
  await eventually(async () => {
    const ids = [];
    for await (const { workflowId } of client.temporal.workflow.list({ query })) ids.push(workflowId);
    expect(ids).toEqual([open.id]);
  });
});

test("the local stack's codec server answers its own UI alone, and never encrypts", async () => {
  const { codecUrl, temporalUiUrl, inboxUrl } = fixture.stack;
  const statusOf = async (path: string, headers: Record<string, string>) =>
    (await fetch(codecUrl + path, { method: 'POST', body: '{"payloads":[{}]}', headers })).status;
  expect(await statusOf('/decode', { origin: temporalUiUrl })).toBe(200);
  expect(await statusOf('/decode', { origin: temporalUiUrl.replace('127.0.0.1', 'localhost') })).toBe(200);
  expect(await statusOf('/decode', { origin: inboxUrl })).toBe(403);
  expect(await statusOf('/decode', { 'x-forwarded-for': '127.0.0.2' })).toBe(403);
  expect(await statusOf('/encode', {})).toBe(404);
});

describeInBrowser('the Temporal UI', () => {
  const browser = useBrowser();

  async function newPage(): Promise<Page> {
    const page = await browser().newPage({ viewport: { width: 1400, height: 760 }, ignoreHTTPSErrors: true });
    page.setDefaultTimeout(90_000);
    onTestFinished(() => page.close());
    return page;
  }
  const listUrl = () => `${fixture.stack.temporalUiUrl}/namespaces/default/workflows`;
  async function open(page: Page, id: string, tab: string) {
    const { runId } = await fixture.stack.temporal.workflow.getHandle(id).describe();
    await page.goto(`${listUrl()}/${encodeURIComponent(id)}/${runId}/${tab}`);
  }
  /** With the frames, in which the UI renders Markdown. */
  const textOf = async (page: Page) =>
    (await Promise.all(page.frames().map((frame) => frame.evaluate('document.body?.innerText')))).join('\n');
  const shows = (page: Page, ...texts: string[]) =>
    eventually(async () => {
      const text = await textOf(page);
      expect(texts.filter((wanted) => !text.includes(wanted))).toEqual([]);
      return text;
    });
  /** TEST_SCREENSHOTS=docs/images renews the pictures of the manual. */
  async function photograph(page: Page, name: string) {
    const folder = process.env.TEST_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/temporal-${name}.png` });
  }

  test('filters by action, status, policy and agent', async () => {
    const page = await newPage();
    const query = [
      'GuardedAction="refund"',
      'GuardedStatus="awaiting_review"',
      'GuardedPolicy="refunds"',
      'GuardedAgent="support-agent"',
    ].join(' AND ');
    await page.goto(`${listUrl()}?query=${encodeURIComponent(query)}`);
    expect([...new Set((await shows(page, WAITING)).match(/(refund|payout):\S+/g))]).toEqual([WAITING]);
  });

  test("the local stack's shows arguments with nothing to set up", async () => {
    const page = await newPage();
    await open(page, WAITING, 'timeline');
    await shows(page, CHARGE, 'Wait for review');
  });

  test('explains a run with no codec server, and shows no argument', async () => {
    const page = await newPage();
    await page.route(/\/api\/v1\/settings/, async (route) =>
      route.fulfill({ json: { ...(await (await route.fetch()).json()), Codec: {} } }),
    );
    const { expiresAt } = await fixture.stack.client.get(WAITING).status();
    await open(page, WAITING, 'user-metadata');
    await shows(page, 'Guarded action refund', `Waits for review until ${expiresAt}: 0 of 1 approvals`);
    await photograph(page, 'details');
    await page.getByRole('tab', { name: 'Timeline' }).click();
    expect(await shows(page, 'Wait for review (0 of 1 approvals)', 'encryption-key-id')).not.toContain(CHARGE);
    await open(page, EXECUTED, 'timeline');
    expect(await shows(page, 'Claim, then call the tool once')).not.toContain(CHARGE);
  });

  test("decodes payloads with a signed-in operator's token", async () => {
    // The UI passes a token to HTTPS endpoints only.
    const certificate = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1 -keyout - -out -';
    const { stdout: pem } = await run('openssl', certificate.split(' '));
    const codec = await listen(createTlsServer({ key: pem, cert: pem }, codecListener()), 'https');
    onTestFinished(codec.close);
    const page = await newPage();
    // The dev server has no sign-in, so the page is given the settings and the stored user of a UI that has.
    await page.route(/\/api\/v1\/settings/, async (route) => {
      const settings = await (await route.fetch()).json();
      const Codec = { ...settings.Codec, Endpoint: codec.url, PassAccessToken: true };
      await route.fulfill({ json: { ...settings, Auth: { Enabled: true, Options: null }, Codec } });
    });
    await page.addInitScript((user) => localStorage.setItem('AuthUser', user), JSON.stringify({ accessToken: TOKEN }));

    await open(page, WAITING, 'timeline');
    await shows(page, CHARGE, 'Wait for review');
    await photograph(page, 'decoded');
    await page.getByRole('tab', { name: 'User Metadata' }).click();
    await shows(page, 'Guarded action refund', 'Waits for review until');
  });
});
