import type { RunState } from '../protocol/state.js';
import type { GuardedClient } from './guarded-client.js';

/** How long a person who starts a run waits for a worker's first word on it. */
export const UPTAKE_TIMEOUT_MS = 10_000;

/** It waits for a worker's first word, so that a request which no longer fits its action is reported. */
export async function startSuccessor(
  client: GuardedClient,
  runId: string,
  requestedBy?: { id: string },
): Promise<RunState> {
  return (await client.supersede(runId, { requestedBy })).wait({ timeout: UPTAKE_TIMEOUT_MS });
}
