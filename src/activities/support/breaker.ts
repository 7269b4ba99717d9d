// A provider's outage should leave a few ambiguous runs and many held ones.

import { Context } from '@temporalio/activity';
import type { ImplementedAction } from '../../action/define-action.js';
import { digestOf } from '../../evidence/hashes.js';
import { frozenAlert } from '../../protocol/alert.js';
import { type Charge, windowText } from '../../protocol/limits.js';
import { toGuardedError } from './failure.js';
import type { RunContext } from './run-context.js';

/** Counts a call whose effect is unknown, and freezes the action when there have been too many. It never throws. */
export async function countAmbiguousCall(
  run: RunContext,
  { name, tool: { breaker } }: ImplementedAction,
): Promise<void> {
  if (!breaker) return;
  const { ledger } = run.env;
  const { ambiguous, within: windowMs } = breaker;
  try {
    // All workers count in one register. Each thaw begins a new one, so that the count starts from 0 again.
    const { thawEntry } = await ledger.freezes.read();
    const register = digestOf(['guarded-actions/breaker/1', name, windowMs, thawEntry]);
    const charge: Charge = { id: 'breaker', register, amount: '1', max: `${ambiguous}`, windowMs, over: 'block' };
    const { used } = await ledger.total(charge).spend(run.log.decisionId, charge, true);
    if (Number(used) + 1 < ambiguous) return;

    const calls = ambiguous === 1 ? 'A call' : `${ambiguous} calls`;
    const reason = `${calls} of ${name} had an unknown effect within ${windowText(windowMs)}.`;
    const freeze = await ledger.freezes.add({ source: 'breaker', action: name, reason });
    if (freeze) run.raise(frozenAlert(freeze));
  } catch (error) {
    const fields = { runId: run.runId, code: toGuardedError(error).code };
    Context.current().log.warn('The breaker could not count an ambiguous call', fields);
  }
}
