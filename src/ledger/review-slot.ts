import { type Attested, SYSTEM_ACTOR } from '../authority/record.js';
import { requirementsOf } from '../authority/terms.js';
import { unlessRefused } from '../core-client/refusal.js';
import type { DecisionLog } from './decision-log.js';
import type { Envelope } from './envelope.js';

// Core's one review slot gives no authority here. It is filled because Core refuses a claim without it,
// and so that Core's own queue and verifier agree with us.

export async function noteApproval(log: DecisionLog, approvals: readonly Attested<'approval'>[]): Promise<void> {
  const reviewers = approvals.map(({ statement }) => statement.reviewer.id);
  const reviewer = reviewers.at(-1);
  if (!reviewer) return;
  const payload = { approved: true, reviewer, reason: '', approvers: reviewers };
  await fillReviewSlot(log, { event_type: 'human_approved', actor_type: 'human', actor_id: reviewer, payload });
}

/** Takes a closed run off Core's review queue. */
export async function noteClose(log: DecisionLog): Promise<void> {
  const { close } = log.record;
  if (!close || requirementsOf(log.record).length === 0) return;
  const { status } = close.statement;
  // In a person's name this note is a rejection, which a successor inherits. A cancel is not one.
  const reviewer = status === 'cancelled' ? undefined : close.statement.reviewer;
  const actor_id = reviewer?.id ?? SYSTEM_ACTOR;
  const payload = { approved: false, reviewer: actor_id, reason: status };
  await fillReviewSlot(log, {
    event_type: 'human_rejected',
    actor_type: reviewer ? 'human' : 'system',
    actor_id,
    payload,
  });
}

export async function fillReviewSlot(log: DecisionLog, envelope: Envelope): Promise<void> {
  if (log.record.relevant.some(({ type }) => type === 'human_approved' || type === 'human_rejected')) return;
  const holder = await log.appendToSlot('review', envelope).catch(unlessRefused());
  if (holder && !holder.type.startsWith('human_')) await log.append(envelope).catch(unlessRefused());
}
