import { verifyArchive } from 'guarded-actions/evidence';
import { expect, test } from 'vitest';
import { makeArchive } from '../../../support/archive.js';
import { REVIEW } from '../../../support/history.js';

test('gives each run of the period once, as it stood at the end', async () => {
  const { archive, keys } = await makeArchive((history) => {
    history.run('refund:february', { at: '2026-02-10T10:00Z' }).execute('re_0');
    const early = history.run('refund:early', { at: '2026-02-28T10:00Z', verdict: REVIEW, facts: { amount: 250 } });
    early.at('2026-03-01T09:00Z').approve('reviewer-1').execute('re_1');
    history.run('refund:late', { at: '2026-03-31T10:00Z' }).execute('re_2').at('2026-04-01').outcome('re_2', 'failed');
    history.run('refund:april', { at: '2026-04-01T00:00Z' }).execute('re_3');
  });
  const runs = [];
  const report = await verifyArchive(archive, { ...keys, onRun: (run) => runs.push(run) });

  expect(report).toMatchObject({ verdict: 'valid', period: { chain: { events: 7 } }, audit: { findingCount: 0 } });
  expect(runs).toMatchObject([
    {
      state: { id: 'refund:early', status: 'executed', actingFor: 'acme', receipt: { reference: 're_1' } },
      request: { facts: { amount: 250 } },
      verdict: REVIEW,
      approvers: [{ reviewer: { id: 'reviewer-1' }, at: '2026-03-01T09:00:00.000Z' }],
      finding: 'authorised',
      requestedInPeriod: false,
      calledInPeriod: true,
    },
    { state: { id: 'refund:late', outcome: 'unobserved' }, requestedInPeriod: true },
  ]);
});
