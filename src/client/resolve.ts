import { z } from 'zod';
import { parseOrThrow } from '../action/parse.js';
import { referenceSchema } from '../action/schemas.js';
import { evidenceState } from '../authority/evidence-state.js';
import { standingOf } from '../authority/standing.js';
import { GuardedError } from '../protocol/errors.js';
import type { RunState } from '../protocol/state.js';
import type { Attester } from './attester.js';
import { assertEligible, includes, type RejectOptions, refuseSecondVote, rejectSchema } from './votes.js';

export type ResolveOptions = RejectOptions & ({ resolution: 'done'; reference: string } | { resolution: 'not_done' });

const resolveSchema = z.discriminatedUnion('resolution', [
  rejectSchema.extend({ resolution: z.literal('done'), reference: referenceSchema }),
  rejectSchema.extend({ resolution: z.literal('not_done') }),
]);

export async function resolveRun(attester: Attester, runId: string, options: ResolveOptions): Promise<RunState> {
  const finding = parseOrThrow(resolveSchema, options, 'INVALID_REQUEST', 'The resolution');
  const { reason } = finding;
  const { log, reviewer } = await attester.loadFor(runId, finding);
  const issuedAtMs = Date.now();
  const standing = standingOf(log.record, issuedAtMs);
  const claim = log.record.claim?.event.commitment;
  if (!claim || standing?.status !== 'ambiguous')
    throw new GuardedError('NOT_AMBIGUOUS', `Run ${runId} is not ambiguous.`);
  assertEligible(log, reviewer);

  const reference = finding.resolution === 'done' ? finding.reference : undefined;
  const hasVoted = (state = evidenceState(log.record, issuedAtMs)): boolean =>
    includes(state.claim?.notDoneBy, reviewer);
  if (!reference && hasVoted()) await refuseSecondVote(attester, log, 'resolution');
  if (!reference && issuedAtMs < standing.resolvableAtMs) throw coolingOff(runId, standing.resolvableAtMs);
  const event = await log.store({ purpose: 'resolution', claim, reference, reviewer, reason, issuedAtMs });
  // Core's clock is the one that counts, and it may be behind ours.
  if (!reference && !hasVoted()) throw coolingOff(runId, standing.resolvableAtMs);
  return attester.announce(log, 'resolution', event, (state) => !reference && hasVoted(state));
}

function coolingOff(runId: string, resolvableAtMs: number): GuardedError {
  const message = `A frozen worker could still make the call of run ${runId}. "Not done" counts from ${new Date(resolvableAtMs).toISOString()}.`;
  return new GuardedError('COOLING_OFF', message, { retryAfterMs: Math.max(0, resolvableAtMs - Date.now()) });
}
