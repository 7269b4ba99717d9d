import { expect, test } from 'vitest';
import { payout, refund, reviewer } from '../support/actions.js';
import { eventually, request, useStack } from '../support/stack.js';
import { operatorOf } from './faults/support.js';

const fixture = useStack();
const ids = async (filter) => (await fixture.stack.client.list(filter)).runs.map(({ id }) => id);

test.concurrent.each(["o'hara", 'back\\slash', "x' OR GuardedAgent != '", 'say "hi" 100%_', 'zoë'])(
  'the agent %s and an operation ID like it stay text in the query',
  async (id) => {
    const { client } = fixture.stack;
    const operationId = id.replace(/[^!-~]/g, '-');
    const run = await client.start(refund, request(5, {}, { agent: { id }, operationId }));
    const { receipt } = await run.result();
    await client.reportOutcome(run.id, { observer: 'webhook', reference: receipt.reference, outcome: 'failed' });
    await eventually(async () => {
      expect((await client.list({ agentId: id })).runs).toMatchObject([{ id: run.id, outcome: 'failed' }]);
    });
  },
);

test.concurrent('filters by action, status and policy, and pages', async () => {
  const { client } = fixture.stack;
  const agent = { id: 'pager' };
  const waiting = await Promise.all([1, 2, 3].map(() => client.start(payout, request(500, {}, { agent }))));
  const done = await client.start(refund, request(5, {}, { agent }));
  const unknown = await client.start('unheard-of', request(5, {}, { agent }));
  await expect(unknown.wait()).rejects.toMatchObject({ code: 'UNKNOWN_ACTION' });
  await Promise.all([...waiting, done].map((run) => run.wait()));
  const waitingIds = waiting.map(({ id }) => id).sort();

  await eventually(async () => {
    expect((await ids({ status: 'awaiting_review', policy: 'payouts' })).sort()).toEqual(waitingIds);
    expect(await ids({ agentId: 'pager', action: 'refund', status: ['executed', 'declined'] })).toEqual([done.id]);
    expect(await ids({ agentId: 'pager' })).toHaveLength(4);
  });
  const first = await client.list({ action: 'payout', limit: 2 });
  const second = await client.list({ action: 'payout', limit: 2, cursor: first.cursor });
  expect([...first.runs, ...second.runs].map(({ id }) => id).sort()).toEqual(waitingIds);
  expect(second.cursor).toBeUndefined();
});

test.concurrent.each([{ limit: 0 }, { status: 'done' }, { cursor: 'bm9wZQ' }, { agent: 'x' }])(
  'refuses the filter %o',
  async (filter) => {
    await expect(ids(filter)).rejects.toMatchObject({ code: 'INVALID_REQUEST' });
  },
);

test.concurrent("a provider's report of the failure confirms a decline, and leaves the run supersedable", async () => {
  const { client } = fixture.stack;
  const asked = request(10, { mode: 'decline' });
  const run = await client.start(refund, asked);
  await run.wait();
  const state = await client.reportOutcome(run.id, { observer: 'webhook', reference: 're_0', outcome: 'failed' });
  expect(state.status).toBe('declined');
  const successor = await client.start(refund, {
    ...asked,
    args: { chargeId: 'ch_1', amount: 10 },
    supersedes: run.id,
  });
  expect((await successor.result()).status).toBe('executed');
});

test.concurrent('a deleted run that is started again under another context does not observe with it', async () => {
  const { client } = fixture.stack;
  const asked = request(10, { mode: 'lost' }, { context: { account: 'a' } });
  const run = await client.start(refund, asked);
  await run.wait();
  await operatorOf(fixture.stack, run.id).delete();
  const again = await client.start(refund, { ...asked, context: { account: 'b' } });
  await expect(again.result()).rejects.toMatchObject({ code: 'AMBIGUOUS' });
  expect((await again.status()).lastObservation?.result).toBe('failed');
});

test.concurrent("a line separator in a reviewer's reason is kept, and reaches Core escaped", async () => {
  const { client, reviews, core } = fixture.stack;
  const run = await client.start(refund, request(500));
  const { decisionId } = await run.wait();
  const reason = 'one\u2028two';
  expect((await reviews.reject(run.id, { reviewer: reviewer('reviewer-1'), reason })).reason).toBe(reason);
  expect((await core.getEvents(decisionId)).filter(({ text }) => text.includes('\u2028'))).toEqual([]);
});
