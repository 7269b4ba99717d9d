// To a reviewer who is limited to some tenants, the runs of the others do not exist.

import type { MiddlewareHandler } from 'hono';
import { maySee } from '../../authority/tenants.js';
import { GuardedError, hasCode } from '../../protocol/errors.js';
import type { RunState } from '../../protocol/state.js';
import type { Env, Visit } from './site.js';

export { maySee };

/** The run's state. A run of another tenant gives the same error as one that was never started. */
export async function visibleState({ client, session: { reviewer } }: Visit, runId: string): Promise<RunState> {
  const run = client.get(runId);
  if (reviewer.actingFor === undefined) return run.status();
  const state = await run.status().catch((error: unknown) => {
    // A failed request's error describes it, and does not say whose it was.
    if (!(error instanceof GuardedError) || hasCode(error, 'TEMPORAL_UNAVAILABLE')) throw error;
  });
  if (state && maySee(reviewer, state.actingFor)) return state;
  throw new GuardedError('RUN_NOT_FOUND', `There is no run ${runId} among those that you may see.`);
}

/** Stands before every route under `/runs/:id`, so that a new one cannot forget the check. */
export const onlyVisibleRuns: MiddlewareHandler<Env, '/runs/:id/*'> = async (c, next) => {
  const { visit } = c.var;
  if (visit.session.reviewer.actingFor !== undefined) await visibleState(visit, c.req.param('id'));
  await next();
};
