// Why a run is left out of a decision in bulk. A preview asks this, and so does the decision itself, afresh.
// The evidence is checked again when each decision is stored, and that is what counts.

import { isSamePerson, whyBarred } from '../authority/quorum.js';
import { maySee } from '../authority/tenants.js';
import { type ErrorCode, GuardedError, hasCode } from '../protocol/errors.js';
import type { Reviewer } from '../protocol/request.js';
import { isFinal, type RunState, votersOf } from '../protocol/state.js';
import type { GuardedClient } from './guarded-client.js';
import { readOperation } from './operation.js';
import type { ReviewClient } from './review-client.js';
import { includes } from './votes.js';

export const BULK_DECISIONS = ['approve', 'reject', 'cancel', 'done', 'not_done', 'supersede'] as const;
export type BulkDecision = (typeof BULK_DECISIONS)[number];

/** A service, which may cancel and supersede, has no `reviewer` and no `reviews`. */
export interface Decider {
  decision: BulkDecision;
  reviewer?: Reviewer;
  reviews?: ReviewClient;
}

type Refusal = [code: ErrorCode, message: string];

/** The run's state now. It throws unless the decision can be made on it. */
export async function readIfFit(client: GuardedClient, runId: string, decider: Decider): Promise<RunState> {
  const state = await readVisible(client, runId, decider.reviewer);
  const refusal =
    whyUnfit(state, decider) ?? (decider.decision === 'supersede' && (await whyNoSuccessor(client, state)));
  if (refusal) throw new GuardedError(...refusal);
  if (decider.decision === 'approve') await decider.reviews?.assertPolicyIsCurrent(state);
  return state;
}

/** To a reviewer who is limited to some tenants, the runs of the others do not exist. */
async function readVisible(client: GuardedClient, runId: string, reviewer: Reviewer | undefined): Promise<RunState> {
  const run = client.get(runId);
  if (reviewer?.actingFor === undefined) return run.status();
  const state = await run.status().catch((error: unknown) => {
    if (!(error instanceof GuardedError) || hasCode(error, 'TEMPORAL_UNAVAILABLE')) throw error;
  });
  if (state && maySee(reviewer, state.actingFor)) return state;
  throw new GuardedError('RUN_NOT_FOUND', 'There is no such run among those that you may see.');
}

function whyUnfit(state: RunState, { decision, reviewer }: Decider): Refusal | undefined {
  return whyWrongStatus(state, decision) ?? (reviewer && whyWrongPerson(state, decision, reviewer));
}

function whyWrongStatus({ status, claim, review }: RunState, decision: BulkDecision): Refusal | undefined {
  const now = `It is ${status.replace('_', ' ')}`;
  if (decision === 'supersede') {
    if (isFinal(status) && status !== 'executed') return undefined;
    return ['NOT_SUPERSEDABLE', `${now}, and must have ended without an effect.`];
  }
  if (decision === 'done' || decision === 'not_done') {
    if (status !== 'ambiguous') return ['NOT_AMBIGUOUS', `${now}, so there is nothing to resolve.`];
    if (decision === 'done' || Date.now() >= Date.parse(claim?.resolvableAt ?? '')) return undefined;
    return ['COOLING_OFF', `A frozen worker could still make the call. "Not done" counts from ${claim?.resolvableAt}.`];
  }
  if (claim) return ['ALREADY_CLAIMED', `${now}: its call has been claimed.`];
  if (isFinal(status)) return ['ALREADY_ENDED', `It has ended as ${status}.`];
  if (decision !== 'approve') return undefined;
  if (status !== 'awaiting_review') return ['NOT_WAITING', `${now}, and does not wait for review.`];
  // Going over a limit is an exception, which someone must grant with the limit's total before them.
  if (review?.overLimit) return ['BULK_EXCLUDED', `It is over the limit ${review.overLimit}. Approve it by itself.`];
  return review?.excludeBulk
    ? ['BULK_EXCLUDED', 'Its policy forbids approval in bulk. Approve it by itself.']
    : undefined;
}

export function whyWrongPerson(state: RunState, decision: BulkDecision, reviewer: Reviewer): Refusal | undefined {
  const { review, claim, requestedBy, earlierRequesters = [] } = state;
  // The requester may always withdraw a request.
  if ((decision === 'reject' || decision === 'cancel') && isSamePerson(reviewer.id, requestedBy?.id)) return undefined;
  const barred = decision === 'supersede' ? [] : earlierRequesters.concat(requestedBy?.id ?? []);
  const voters = votersOf(state);
  const code = voters && whyBarred(reviewer, voters, barred);
  if (code === 'ROLE_REQUIRED') return [code, `It needs the role ${voters?.role}.`];
  if (code) return [code, 'You requested it or an earlier attempt, so other people must decide it.'];
  const votes = decision === 'approve' ? review?.approvedBy : decision === 'not_done' ? claim?.notDoneBy : [];
  return includes(votes, reviewer) ? ['ALREADY_VOTED', 'Your vote is counted. It waits for someone else.'] : undefined;
}

async function whyNoSuccessor({ temporal }: GuardedClient, state: RunState): Promise<Refusal | undefined> {
  const operation = await readOperation(temporal, state);
  const latest = operation.attempts.at(-1);
  if (latest?.id !== state.id) return ['NOT_SUPERSEDABLE', `It has a later attempt, ${latest?.id}.`];
  return operation.status === 'not_done'
    ? undefined
    : ['NOT_SUPERSEDABLE', 'An earlier attempt had its effect, or may have.'];
}
