// An operation's story as one person may see it, and the two buttons that start a workflow.

import { overrulesSomeone } from '../../client/next-steps.js';
import { type Operation, readOperation } from '../../client/operation.js';
import type { RunState } from '../../protocol/state.js';
import { whyCannotVote } from './eligibility.js';
import { maySee } from './scope.js';
import type { Visit } from './site.js';

const UPTAKE_TIMEOUT_MS = 5000;

/** `undefined` when it cannot be told in full. Half a story could say "not done" of something that has paid. */
export async function readVisibleOperation(
  { client, session, explain }: Visit,
  state: RunState,
): Promise<Operation | undefined> {
  const operation = await readOperation(client.temporal, state).catch((error: unknown) => void explain(error));
  return operation?.attempts.every(({ actingFor }) => maySee(session.reviewer, actingFor)) ? operation : undefined;
}

/** Starts the run's successor, or resumes the run, and gives the ID of the one that now goes on. */
export async function startAgain(
  { client, session }: Visit,
  runId: string,
  how: 'supersede' | 'resume',
): Promise<string> {
  const { reviewer } = session;
  const state = await client.get(runId).status();
  const refusal = whyCannotVote(reviewer, state);
  if (refusal?.code === 'ROLE_REQUIRED') throw refusal;
  const requestedBy = overrulesSomeone(state) ? { id: reviewer.id } : undefined;
  const run = await (how === 'resume' ? client.resume(runId) : client.supersede(runId, { requestedBy }));
  await run.wait({ timeout: UPTAKE_TIMEOUT_MS });
  return run.id;
}
