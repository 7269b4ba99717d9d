import { once } from 'node:events';
import { serve } from '@hono/node-server';
import { createApi } from 'guarded-actions/server';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { payout, refund, reviewer } from '../../support/actions.js';
import { eventually, newOperationId, request, useStack } from '../../support/stack.js';
import { contractOf } from '../../unit/api/contract.js';
import { issue } from '../../unit/api/tokens.js';

const fixture = useStack();
const unserved = { ...refund, name: 'unserved' };
const billing = { agent: { id: 'billing' } };
const tokens = {
  billing: issue('billing', { actions: ['refund', 'payout', 'unserved'] }),
  hooks: issue('hooks', { ...billing, can: ['report'] }),
  other: issue('other', { actions: ['refund', 'unserved'], can: ['start', 'cancel', 'report'] }),
  capped: issue('capped', { authority: { actingFor: 'acme', limitUsd: 10 } }),
  named: issue('named', { requestedBy: 'required', actions: ['payout'] }),
  desk1: issue('desk1', { agent: { id: 'desk' }, requestedBy: { id: 'user-1' } }),
  desk2: issue('desk2', { agent: { id: 'desk' }, requestedBy: { id: 'user-2' } }),
  pager: issue('pager'),
  waiter: issue('waiter'),
};
type Holder = keyof typeof tokens;
const CONCURRENT_WAITS = 12;

let server;
let contract;
const logged = [];
beforeAll(async () => {
  const api = createApi({
    client: fixture.stack.client,
    actions: [refund, payout, unserved],
    tokens: Object.values(tokens).map(({ entry }) => entry),
    basePath: '/api',
    limits: { concurrentWaits: CONCURRENT_WAITS, requestsPerMinute: 100_000 },
    onError: (error) => logged.push(error),
  });
  contract = contractOf(api.openApi());
  server = serve({ fetch: api.fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  server.keepAliveTimeout = 0;
  await once(server, 'listening');
});
afterAll(() => server?.close().closeAllConnections());

/** Every reply in this file, and every request that is accepted, is held to the OpenAPI document. */
async function call(holder: Holder, method: string, path: string, body?: unknown, signal?: AbortSignal) {
  const response = await fetch(`http://127.0.0.1:${server.address().port}/api/v1${path}`, {
    method,
    headers: { authorization: tokens[holder].header },
    body: typeof body === 'string' ? body : JSON.stringify(body),
    signal,
  });
  const reply: any = await response.json();
  expect(contract.replyFaults(method, path, response, reply)).toEqual([]);
  if (!response.ok) expect(reply.status).toBe(response.status);
  else if (body) expect(contract.requestFaults(path, body)).toEqual([]);
  return reply;
}

const order = (amount, more = {}, args = {}) => ({
  operationId: newOperationId(),
  args: { chargeId: 'ch_1', amount, ...args },
  ...more,
});
const start = (holder: Holder, body, action = 'refund') => call(holder, 'POST', `/actions/${action}/runs`, body);
const at = (id: string, rest = '') => `/runs/${encodeURIComponent(id)}${rest}`;

/** Asks without a long poll, so that concurrent tests do not use up a token's waits. */
async function reach(holder: Holder, { id }, expected: object) {
  return eventually(async () => {
    const run = await call(holder, 'GET', at(id));
    expect(run).toMatchObject(expected);
    return run;
  });
}
const waiting = async (holder: Holder, body = order(500), action = 'refund') =>
  reach(holder, await start(holder, body, action), { status: 'awaiting_review' });
const listed = async (holder: Holder, query = '') =>
  (await call(holder, 'GET', `/runs${query}`)).runs.map(({ id }) => id);

describe.concurrent('a service', () => {
  test('starts ten times at once, pays once, and gets a conflict for another amount', async () => {
    const body = order(90);
    const runs = await Promise.all(Array.from({ length: 10 }, () => start('billing', body)));
    expect(new Set(runs.map(({ id }) => id))).toEqual(new Set([`refund:${body.operationId}`]));
    const run = await call('billing', 'POST', '/actions/refund/runs?waitSeconds=60', body);
    expect(run).toMatchObject({ status: 'executed', final: true, receipt: { reference: expect.any(String) } });
    const changed = await start('billing', { ...body, args: { ...body.args, amount: 900 } });
    expect(changed).toMatchObject({ status: 409, code: 'OPERATION_CONFLICT' });
    expect(await fixture.provider.calls(run.id)).toHaveLength(1);
  });

  test('waits through a review, which it cannot give', async () => {
    const { id, argsDigest } = await waiting('billing');
    const ending = call('billing', 'GET', at(id, '?waitSeconds=60&until=final'));
    for (const verb of ['approve', 'reject', 'resolve']) {
      const refusal = await call('billing', 'POST', at(id, `/${verb}`), { argsDigest });
      expect(refusal).toMatchObject({ status: 403, detail: expect.stringContaining('never review') });
    }
    for (const query of ['?waitSeconds=60', '?waitSeconds=0.3&until=final']) {
      expect(await call('billing', 'GET', at(id, query))).toMatchObject({ status: 'awaiting_review', final: false });
    }
    await fixture.stack.reviews.approve(id, { reviewer: reviewer('reviewer-1', 'finance'), argsDigest });
    const { status, review } = await ending;
    expect([status, review.approvedBy[0].reviewer]).toEqual(['executed', { id: 'reviewer-1' }]);
  });

  test('cancels a waiting run and supersedes it, but cannot cancel a paid one', async () => {
    const body = order(500);
    const { id } = await waiting('billing', body);
    expect(await call('billing', 'POST', at(id, '/cancel?waitSeconds=60'))).toMatchObject({ status: 'cancelled' });
    const successor = await start('billing', { ...order(5), operationId: body.operationId, supersedes: id });
    await reach('billing', successor, { status: 'executed', supersedes: id });
    expect(await call('billing', 'POST', at(successor.id, '/cancel'))).toMatchObject({ code: 'ALREADY_CLAIMED' });
    expect(await fixture.provider.calls(id)).toEqual([]);
  });

  test("never sees a tool's error, and settles an ambiguous run only if it may report", async () => {
    const started = await start('billing', order(5, {}, { mode: 'fail' }));
    const run = await reach('billing', started, { status: 'ambiguous' });
    const { lastError, claim } = await fixture.stack.client.get(run.id).status();
    expect(lastError).toBe('The provider answered 500');
    const page = await eventually(async () => {
      const page = await call('billing', 'GET', '/runs?status=ambiguous&status=held');
      expect(page.runs).toMatchObject([{ id: run.id }]);
      return page;
    });
    for (const hidden of [lastError, claim.worker]) expect(JSON.stringify([run, page])).not.toContain(hidden);

    const report = (holder, more = {}) =>
      call(holder, 'POST', at(run.id, '/outcome?waitSeconds=60'), { reference: 're_x', outcome: 'succeeded', ...more });
    expect(await report('billing')).toMatchObject({ status: 403 });
    expect(await report('hooks', { observer: 'stripe' })).toMatchObject({ issues: [{ path: 'observer' }] });
    expect(await report('hooks')).toMatchObject({ status: 'executed', observation: { observer: 'service:hooks' } });
    expect(await report('hooks', { reference: 're_y' })).toMatchObject({ status: 409, code: 'REFERENCE_MISMATCH' });
    expect(await report('hooks', { outcome: 'failed' })).toMatchObject({ outcome: 'failed' });
  });

  test('uses any printable ASCII in an operation ID', async () => {
    const printable = String.fromCharCode(...Array.from({ length: 94 }, (_, index) => 33 + index));
    await Promise.all(
      [printable, 'a/../b/cancel', '%2F%25%252F%41%'].map(async (operationId) => {
        const { id } = await waiting('billing', order(500, { operationId }));
        expect(await call('billing', 'POST', at(id, '/cancel?waitSeconds=60'))).toMatchObject({
          operationId,
          final: true,
        });
      }),
    );
  });

  test("pages through its runs with a cursor that another agent's token cannot use", async () => {
    const ids = (await Promise.all([1, 2, 3].map(() => waiting('pager')))).map(({ id }) => id).sort();
    await eventually(async () => expect((await listed('pager', '?status=awaiting_review')).sort()).toEqual(ids));
    const { runs, cursor } = await call('pager', 'GET', '/runs?limit=2');
    const rest = await listed('pager', `?limit=2&cursor=${cursor}`);
    expect([...runs.map(({ id }) => id), ...rest].sort()).toEqual(ids);
    expect(await call('other', 'GET', `/runs?limit=2&cursor=${cursor}`)).toMatchObject({ status: 400 });
  });

  test('has only so many waits open, starts nothing past them, and gets them back by hanging up', async () => {
    const { id } = await waiting('waiter');
    const hangUp = new AbortController();
    const waits = Array.from({ length: CONCURRENT_WAITS + 1 }, () =>
      call('waiter', 'GET', at(id, '?waitSeconds=60&until=final'), undefined, hangUp.signal).catch(() => undefined),
    );
    expect(await Promise.race(waits)).toMatchObject({ status: 429, code: 'RATE_LIMITED' });
    const body = order(5);
    expect(await call('waiter', 'POST', '/actions/refund/runs?waitSeconds=1', body)).toMatchObject({ status: 429 });
    expect(await call('waiter', 'GET', at(`refund:${body.operationId}`))).toMatchObject({ status: 404 });
    hangUp.abort();
    await eventually(
      async () => expect(await call('waiter', 'GET', at(id, '?waitSeconds=1'))).toMatchObject({ id }),
      30_000,
    );
    expect(logged.filter(({ code }) => code === 'INTERNAL_ERROR')).toEqual([]);
  });
});

describe.concurrent('a token', () => {
  test('fixes the agent and the authority', async () => {
    for (const field of ['agent', 'authority']) {
      const refusal = await start('capped', order(50, { [field]: { id: 'billing', actingFor: 'acme' } }));
      expect(refusal).toMatchObject({ status: 400, issues: [{ path: field, message: 'unknown field' }] });
    }
    const { id } = await reach('capped', await start('capped', order(50)), { status: 'blocked' });
    expect(await fixture.stack.client.get(id).status()).toMatchObject({ agentId: 'capped' });
  });

  test('fixes the actions and the verbs, also among tokens of one agent', async () => {
    const forbidden = await start('other', order(5), 'payout');
    expect(forbidden).toMatchObject({ status: 403, code: 'FORBIDDEN' });
    expect(await start('other', order(5), 'unheard-of')).toEqual(forbidden);
    expect(await start('hooks', order(5))).toMatchObject({ status: 403 });

    const [ofRefund, ofPayout] = await Promise.all([waiting('billing'), waiting('billing', order(500), 'payout')]);
    expect(await call('hooks', 'GET', at(ofRefund.id))).toEqual(ofRefund);
    expect(await call('hooks', 'POST', at(ofRefund.id, '/cancel'))).toMatchObject({ status: 403 });
    expect(await call('hooks', 'GET', at(ofPayout.id))).toMatchObject({ status: 404 });
    await eventually(async () => expect(await listed('billing', '?action=payout')).toContain(ofPayout.id));
    expect(await listed('hooks')).not.toContain(ofPayout.id);
  });

  test("gets the same answers for another's run as for none", async () => {
    const body = order(500);
    const id = `refund:${body.operationId}`;
    const probe = () =>
      Promise.all([
        call('other', 'GET', at(id)),
        call('other', 'GET', at(id, '?waitSeconds=1')),
        call('other', 'POST', at(id, '/cancel')),
        call('other', 'POST', at(id, '/outcome'), { reference: 're_x', outcome: 'failed' }),
        start('other', { ...body, supersedes: id }),
      ]);
    const forNone = await probe();
    expect(forNone.map(({ status }) => status)).toEqual([404, 404, 404, 404, 409]);
    const { argsDigest } = await waiting('billing', body);
    expect(await probe()).toEqual(forNone);
    // The one thing it learns is that the ID is taken, and not whether it guessed the arguments.
    const joined = await start('other', body);
    expect(joined).toMatchObject({ status: 409, code: 'OPERATION_CONFLICT' });
    expect(await start('other', { ...body, args: order(1).args })).toEqual(joined);

    await fixture.stack.reviews.reject(id, { reviewer: reviewer('reviewer-1'), argsDigest, reason: 'Duplicate' });
    await reach('billing', { id }, { status: 'rejected', reason: 'Duplicate' });
    expect(await probe()).toEqual(forNone);
    expect(await listed('other')).not.toContain(id);
  });

  test('alone learns why its request failed, and sees no workflow of another kind', async () => {
    const body = order(5);
    const id = `unserved:${body.operationId}`;
    await start('billing', body, 'unserved');
    await reach('billing', { id }, { status: 500, code: 'UNKNOWN_ACTION' });
    expect(await call('other', 'GET', at(id))).toMatchObject({ status: 404 });
    await fixture.stack.temporal.workflow.start('foreign', { workflowId: 'refund:foreign', taskQueue: 'nobody' });
    expect(await call('billing', 'GET', at('refund:foreign'))).toMatchObject({ status: 404 });
  });

  test('sees the runs that the library started under its agent', async () => {
    const run = await fixture.stack.client.start(refund, request(5, {}, billing));
    await reach('hooks', run, { status: 'executed' });
  });

  test('can be made to name the requester, who then cannot approve', async () => {
    expect(await start('named', order(9000), 'payout')).toMatchObject({ issues: [{ path: 'requestedBy' }] });
    const { id, argsDigest } = await waiting('named', order(9000, { requestedBy: { id: 'user-1' } }), 'payout');
    const approval = fixture.stack.reviews.approve(id, { reviewer: reviewer('user-1', 'finance'), argsDigest });
    await expect(approval).rejects.toMatchObject({ code: 'REQUESTER_EXCLUDED' });
  });

  test("for one person names nobody else, and neither sees nor joins a colleague's run", async () => {
    const body = order(500);
    const asColleague = await start('desk1', { ...body, requestedBy: { id: 'user-2' } });
    expect(asColleague).toMatchObject({ status: 400, issues: [{ path: 'requestedBy' }] });
    const { id, requestedBy } = await waiting('desk1', body);
    expect(requestedBy).toEqual({ id: 'user-1' });
    expect(await call('desk2', 'GET', at(id))).toMatchObject({ status: 404 });
    expect(await start('desk2', body)).toMatchObject({ status: 409, code: 'OPERATION_CONFLICT' });
  });
});

const START = '/actions/refund/runs';
const hugeAmount = '{"operationId":"a","args":{"chargeId":"c","amount":9007199254740993}}';
test.concurrent.each([
  ['POST', START, { operationId: 'a', args: { amount: 'ten' } }, 422, 'INVALID_ARGUMENTS', ['chargeId', 'amount']],
  ['POST', START, { operationId: 'a' }, 400, 'INVALID_REQUEST', ['args']],
  ['POST', START, order(5, { operationId: 'a b' }), 400, 'INVALID_OPERATION_ID', ['operationId']],
  ['POST', START, hugeAmount, 400, 'INVALID_JSON', ['args.amount']],
  ['POST', `${START}?waitSeconds=61`, order(5), 400, 'INVALID_REQUEST', ['waitSeconds']],
  ['GET', '/runs?agentId=other', undefined, 400, 'INVALID_REQUEST', ['agentId']],
  ['GET', '/runs?status=done&limit=0', undefined, 400, 'INVALID_REQUEST', ['status.0', 'limit']],
  ['GET', '/runs?cursor=bm9wZQ', undefined, 400, 'INVALID_REQUEST', []],
  ['GET', '/runs/order-1', undefined, 400, 'INVALID_REQUEST', ['runId']],
  ['GET', '/runs/refund:a/b', undefined, 404, 'NOT_FOUND', []],
  ['GET', '/runs/refund:a/cancel', undefined, 405, 'INVALID_REQUEST', []],
])('refuses bad request %#: %s %s', async (method, path, body, status, code, paths) => {
  const problem = await call('billing', method, path, body);
  expect(problem).toMatchObject({ status, code, issues: paths.map((path) => ({ path })) });
});
