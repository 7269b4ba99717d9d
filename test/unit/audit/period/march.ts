import { BLOCK, type History, REVIEW } from '../../../support/history.js';
import { PastFreezes, PastLimit } from '../../../support/past-registers.js';

export const DAILY = { id: 'daily', max: '500', windowMs: 86_400_000, over: 'block' } as const;

/** An honest month, with something on each side of both its edges. */
export function march(history: History) {
  const limit = new PastLimit(history, DAILY);
  const freezes = new PastFreezes(history);
  const counted = (runId: string, at: string, amount: number) => {
    const run = history.run(runId, { at, facts: { amount }, inRule: limit.charge(amount) });
    return run.claim({ ...limit.spend(run, amount), freezeEntry: freezes.number });
  };

  freezes.freeze('2026-02-20T08:00:00Z', 'frz_1', { action: 'payout' });
  counted('refund:february', '2026-02-28T12:00Z', 300).receipt('re_0');
  const waited = history.run('refund:waited', { at: '2026-02-27T10:00Z', verdict: REVIEW, facts: { amount: 250 } });
  waited.approve('reviewer-1').at('2026-03-04T09:00Z').execute('re_1');
  // It is counted in February's last tenth of a second, and claimed in March's first millisecond.
  counted('refund:midnight', '2026-02-28T23:59:58Z', 0.1).receipt('re_2');
  counted('refund:first', '2026-03-01T08:00Z', 0.2).receipt('re_3').at('2026-03-20').outcome('re_3', 'succeeded');
  freezes.thaw('2026-03-02T08:00:00Z', 'frz_1');
  counted('refund:declined', '2026-03-03T08:00Z', 40).decline();
  limit.giveBack('2026-03-03T08:01Z');
  history.run('payout:large', { at: '2026-03-03T09:00Z', verdict: BLOCK }).close('blocked');
  const last = history.run('refund:last', { at: '2026-03-31T23:59:56.999Z' });
  last.execute('re_4').at('2026-04-01').outcome('re_4', 'failed');
  history.run('refund:april', { at: '2026-04-02T00:00Z' }).execute('re_5');
}
