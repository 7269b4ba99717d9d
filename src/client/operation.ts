// An operation's whole story. A run is one attempt, and its own status can mislead: "declined", while its successor paid.

import type { Client } from '@temporalio/client';
import { hasCode } from '../protocol/errors.js';
import { formatRunId, MAX_ATTEMPTS, parseRunId } from '../protocol/run-id.js';
import { isFinal, type RunState } from '../protocol/state.js';
import { readSnapshot } from './snapshot.js';

export interface Operation {
  /** What all the attempts come to. It is `done` as soon as one is executed, whatever the others are. */
  status: 'under_way' | 'unknown' | 'done' | 'not_done' | 'paid_twice';
  /** Oldest first, without those that Temporal's retention has dropped. */
  attempts: RunState[];
}

/** The operation of a run whose state has just been read. It needs no worker. */
export async function readOperation(temporal: Client, state: RunState): Promise<Operation> {
  const identity = parseRunId(state.id);
  const read = (attempt: number): Promise<RunState | undefined> =>
    readAttempt(temporal, formatRunId({ ...identity, attempt }));
  const earlier = await Promise.all(Array.from({ length: identity.attempt - 1 }, (_, index) => read(index + 1)));
  const attempts = [...earlier.filter((attempt) => attempt !== undefined), state];
  for (let attempt = identity.attempt + 1; attempt <= MAX_ATTEMPTS && mayHaveSuccessor(attempts.at(-1)); attempt += 1) {
    const successor = await read(attempt);
    if (!successor) break;
    attempts.push(successor);
  }
  return operationOf(attempts);
}

/** Only a run that ended without an effect, or was once thought to have, can have been superseded. */
function mayHaveSuccessor(state: RunState | undefined): boolean {
  if (!state) return false;
  // The state of a stopped workflow may be behind the evidence.
  if (state.status !== 'executed') return isFinal(state.status) || state.interrupted === true;
  return state.incident !== undefined || (state.claim?.notDoneBy.length ?? 0) > 0;
}

/** `undefined` when there is no such run. A request that failed is none. */
export async function readAttempt(temporal: Client, runId: string): Promise<RunState | undefined> {
  const snapshot = await readSnapshot(temporal, runId).catch((error: unknown) => {
    if (!hasCode(error, 'RUN_NOT_FOUND', 'OPERATION_CONFLICT', 'PAYLOAD_UNREADABLE')) throw error;
  });
  return snapshot && !snapshot.isFailedRequest && !snapshot.isForeign ? snapshot.state : undefined;
}

export function operationOf(attempts: RunState[]): Operation {
  const effects = effectsOf(attempts).length;
  if (effects > 0) return { status: effects > 1 ? 'paid_twice' : 'done', attempts };
  if (attempts.some(mayHavePaidUnseen)) return { status: 'unknown', attempts };
  return { status: attempts.every(({ status }) => isFinal(status)) ? 'not_done' : 'under_way', attempts };
}

/** A call goes on when its workflow is stopped or held, and then nothing shows how it went. */
function mayHavePaidUnseen({ status, claim, interrupted }: RunState): boolean {
  if (status === 'held') return claim !== undefined || interrupted === true;
  return status === 'ambiguous' || (status === 'dispatching' && interrupted === true);
}

/** Each effect at the provider, with the run that had it. Two runs that name one reference had one effect. */
export function effectsOf(attempts: readonly RunState[]): Array<{ id: string; reference: string }> {
  const shown = attempts.flatMap(({ id, receipt }) => (receipt ? { id, reference: receipt.reference } : []));
  const all = [...shown, ...attempts.flatMap(({ paidTwiceWith = [] }) => paidTwiceWith)];
  return all.filter(
    (effect) => effect === all.find(({ id, reference }) => id === effect.id || reference === effect.reference),
  );
}

/** A lone attempt's own status tells all. */
export function isWorthTelling(operation: Operation | undefined): operation is Operation {
  return operation !== undefined && (operation.attempts.length > 1 || operation.status === 'paid_twice');
}

/** The story in a sentence or two. It holds the provider's references, so show it as text. */
export function storyOf({ status, attempts }: Operation): string {
  const effects = effectsOf(attempts).map(({ id, reference }) => `${id} (${reference})`);
  const unsettled = attempts.findLast((attempt) => !isFinal(attempt.status));
  switch (status) {
    case 'paid_twice':
      return `Paid twice: by ${effects.join(' and by ')}.`;
    case 'done':
      return `Done by ${effects[0]}.${unsettled?.claim ? ` ${unsettled.id} may have paid as well.` : ''}`;
    case 'unknown':
      return `Unknown: ${unsettled?.id} may or may not have had its effect.`;
    case 'under_way':
      return `Under way: it goes on as ${unsettled?.id}.`;
    case 'not_done':
      return 'Not done: no attempt had an effect.';
  }
}
