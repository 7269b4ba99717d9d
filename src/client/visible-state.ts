import { maySee } from '../authority/tenants.js';
import { GuardedError, hasCode } from '../protocol/errors.js';
import type { RunState } from '../protocol/state.js';
import type { Reader } from './attester.js';
import type { GuardedClient } from './guarded-client.js';

/** The run's state. To a reader who has only some tenants, another's run gives the error of one that was never started. */
export async function readVisibleState(client: GuardedClient, runId: string, reader?: Reader): Promise<RunState> {
  const run = client.get(runId);
  if (reader?.actingFor === undefined) return run.status();
  const state = await run.status().catch((error: unknown) => {
    // A failed request's error describes it, and does not say whose it was.
    if (!(error instanceof GuardedError) || hasCode(error, 'TEMPORAL_UNAVAILABLE')) throw error;
  });
  if (state && maySee(reader, state.actingFor)) return state;
  throw new GuardedError('RUN_NOT_FOUND', `There is no run ${runId} among those that you may see.`);
}
