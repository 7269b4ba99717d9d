import { z } from 'zod';
import { parseOrThrow } from '../action/parse.js';
import { referenceSchema } from '../action/schemas.js';
import { isSamePerson } from '../authority/quorum.js';
import { currentReview } from '../authority/reviews.js';
import { close } from '../ledger/claim.js';
import type { Reviewer } from '../protocol/request.js';
import { RUN_ID } from '../protocol/run-id.js';
import type { RunState } from '../protocol/state.js';
import { type Attester, assertUndecided } from './attester.js';
import { type BulkControls, type BulkResult, decideEach, type ShownRun } from './bulk.js';
import { BULK_DECISIONS, type BulkDecision } from './bulk-checks.js';
import type { GuardedClient } from './guarded-client.js';
import { overrulesSomeone } from './next-steps.js';
import type { ReviewClient } from './review-client.js';
import { assertEligible, type RejectOptions, rejectSchema } from './votes.js';

export interface DecideManyOptions extends BulkControls {
  /** `done` and `not_done` resolve ambiguous runs. `supersede` makes each request again, unchanged. */
  decision: BulkDecision;
  /** At most 10,000, each with its `argsDigest`. */
  runs: ShownRun[];
  /** From your own sign-in, never from a form or a model. */
  reviewer: Reviewer;
  /** Stored in Core with each decision, except `supersede`. At most 1,000 characters. */
  reason?: string;
}

export const MAX_BULK_RUNS = 10_000;

export const shownRunSchema = z.object({
  id: z.string().regex(RUN_ID, 'expected a run ID, such as refund:order-1042'),
  argsDigest: z.string('expected the digest of the arguments that were shown'),
  reference: referenceSchema.optional(),
});

const optionsSchema = rejectSchema
  .omit({ argsDigest: true })
  .extend({
    decision: z.enum(BULK_DECISIONS),
    runs: z.array(shownRunSchema).max(MAX_BULK_RUNS),
    signal: z.instanceof(AbortSignal).optional(),
    onProgress: z.custom<BulkControls['onProgress']>((value) => typeof value === 'function').optional(),
  })
  .superRefine(checkRuns);

export function checkRuns(
  { decision, runs }: Pick<DecideManyOptions, 'decision' | 'runs'>,
  context: z.RefinementCtx,
): void {
  const [ids, references] = [new Set<string>(), new Set<string | undefined>()];
  for (const [index, { id, reference }] of runs.entries()) {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: ['runs', index, field], message });
    if (ids.has(id)) refuse('id', `${id} is given twice`);
    if (decision !== 'done' && reference) refuse('reference', `${id} has a reference, which goes only with done`);
    if (decision === 'done' && !reference) refuse('reference', `give the provider's reference for ${id}`);
    // A cell that was filled down would record one payment as many.
    else if (reference && references.has(reference)) refuse('reference', `${id} has the reference of another run`);
    ids.add(id);
    references.add(reference);
  }
}

export interface ReviewParts {
  client: GuardedClient;
  reviews: ReviewClient;
  attester: Attester;
}

export async function decideMany(parts: ReviewParts, options: DecideManyOptions): Promise<BulkResult> {
  const { client, reviews, attester } = parts;
  const { runs, reason, ...given } = parseOrThrow(optionsSchema, options, 'INVALID_REQUEST', 'The decision');
  return decideEach(client, runs, { ...given, reviews }, async ({ id, argsDigest, reference = '' }, state) => {
    const vote = { reviewer: given.reviewer, argsDigest, reason };
    switch (given.decision) {
      case 'approve':
        return reviews.approve(id, { ...vote, bulk: true, overLimits: [] });
      case 'reject':
        return reviews.reject(id, vote);
      case 'cancel':
        return cancel(attester, id, vote);
      case 'done':
        return reviews.resolve(id, { ...vote, resolution: 'done', reference });
      case 'not_done':
        return reviews.resolve(id, { ...vote, resolution: 'not_done' });
      case 'supersede':
        return startSuccessor(client, id, overrulesSomeone(state) ? { id: given.reviewer.id } : undefined);
    }
  });
}

/** Unlike a service's cancel, it names the person. Unlike a rejection, it asks no extra review of a successor. */
async function cancel(attester: Attester, runId: string, { reason, ...vote }: RejectOptions): Promise<RunState> {
  const { log, reviewer } = await attester.loadFor(runId, vote);
  if (!isSamePerson(reviewer.id, log.record.request.requested_by))
    assertEligible(log, reviewer, currentReview(log.record).requirements);
  assertUndecided(log);
  const event = await close(log, { purpose: 'close', status: 'cancelled', reviewer, reason });
  const isOurs = !log.record.claim && log.record.close?.statement.reviewer?.id === reviewer.id;
  if (!isOurs) assertUndecided(log);
  return attester.announce(log, 'review', event, () => false);
}

const UPTAKE_TIMEOUT_MS = 10_000;

/** It waits for a worker's first word, so that a request which no longer fits its action is reported. */
export async function startSuccessor(
  client: GuardedClient,
  runId: string,
  requestedBy?: { id: string },
): Promise<RunState> {
  return (await client.supersede(runId, { requestedBy })).wait({ timeout: UPTAKE_TIMEOUT_MS });
}
