// What approving, rejecting and resolving share.

import { z } from 'zod';
import { reasonSchema, scopedReviewerSchema } from '../action/schemas.js';
import { whyBarred } from '../authority/quorum.js';
import { currentReview } from '../authority/reviews.js';
import { overLimitsOf, requestersOf, requirementsOf } from '../authority/terms.js';
import type { DecisionLog } from '../ledger/decision-log.js';
import { GuardedError } from '../protocol/errors.js';
import type { Reviewer } from '../protocol/request.js';
import type { Attester } from './attester.js';

export interface RejectOptions {
  /** From your own sign-in, never from a form or a model. */
  reviewer: Reviewer;
  /** The digest of the arguments that the reviewer saw. Checked when given. */
  argsDigest?: string;
  /** At most 1,000 characters. It is stored in Core. */
  reason?: string;
}

export const rejectSchema = z.strictObject({
  reviewer: scopedReviewerSchema,
  argsDigest: z.string().optional(),
  reason: reasonSchema.optional(),
});

/** By default for the policy's own review. */
export function assertEligible(
  { record }: DecisionLog,
  reviewer: Reviewer,
  requirements = requirementsOf(record),
): void {
  for (const requirement of requirements) {
    const code = whyBarred(reviewer, requirement, requestersOf(record));
    if (code === 'ROLE_REQUIRED')
      throw new GuardedError(code, `This run needs a reviewer with the role ${requirement.role}.`);
    if (code)
      throw new GuardedError(
        code,
        'The person who requested this run, or an earlier attempt of it, cannot vote on it.',
      );
  }
}

/** The `over_limit` events that an approval is to name: all that are on record, or those of the limits that were `shown`. */
export function overLimitEventsFor({ record }: DecisionLog, shown: string[] | undefined): string[] | undefined {
  const named = overLimitsOf(record).filter(({ statement }) => shown?.includes(statement.limit.id) ?? true);
  const { overLimit } = currentReview(record);
  if (!overLimit || named.includes(overLimit)) return named.length > 0 ? named.map(({ event }) => event.id) : undefined;
  const message = `Run ${record.request.run} has gone over limit ${overLimit.statement.limit.id} since it was shown. Look at it again.`;
  throw new GuardedError('DIGEST_MISMATCH', message);
}

export async function refuseSecondVote(
  attester: Attester,
  log: DecisionLog,
  signal: 'review' | 'resolution',
): Promise<never> {
  // People try again when nothing seems to happen, which may be because the first signal was lost.
  await attester.signal(log, signal);
  throw new GuardedError('ALREADY_VOTED', `This reviewer has already voted on run ${log.record.request.run}.`);
}
