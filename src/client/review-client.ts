import { z } from 'zod';
import { parseOrThrow } from '../action/parse.js';
import { reasonSchema, referenceSchema, scopedReviewerSchema } from '../action/schemas.js';
import { evidenceState } from '../authority/evidence-state.js';
import { isSamePerson, whyBarred } from '../authority/quorum.js';
import { standingOf } from '../authority/standing.js';
import { requestersOf, requirementsOf } from '../authority/terms.js';
import { type TimelineEntry, timelineOf } from '../authority/timeline.js';
import { close } from '../ledger/claim.js';
import type { DecisionLog } from '../ledger/decision-log.js';
import { GuardedError } from '../protocol/errors.js';
import type { Reviewer } from '../protocol/request.js';
import type { RunState, Vote } from '../protocol/state.js';
import { Attester, type AttesterOptions, assertUndecided } from './attester.js';

export interface ReviewClientOptions extends AttesterOptions {
  /** An Ed25519 private key in PEM, whose public key is in `trustedKeys.review`. */
  reviewKey: string;
}

export interface RejectOptions {
  /** From your own sign-in, never from a form or a model. */
  reviewer: Reviewer;
  /** The digest of the arguments that the reviewer saw. Checked when given. */
  argsDigest?: string;
  /** At most 1,000 characters. It is stored in Core. */
  reason?: string;
}

export interface ApproveOptions extends RejectOptions {
  /** The digest of the arguments that the reviewer saw: the state's `argsDigest`. `undefined` is refused. */
  argsDigest: string | undefined;
}

export type ResolveOptions = RejectOptions & ({ resolution: 'done'; reference: string } | { resolution: 'not_done' });

const rejectSchema = z.strictObject({
  reviewer: scopedReviewerSchema,
  argsDigest: z.string().optional(),
  reason: reasonSchema.optional(),
});
const approveSchema = rejectSchema.extend({ argsDigest: z.string() });
const resolveSchema = z.discriminatedUnion('resolution', [
  rejectSchema.extend({ resolution: z.literal('done'), reference: referenceSchema }),
  rejectSchema.extend({ resolution: z.literal('not_done') }),
]);

const includes = (votes: Vote[] | undefined, { id }: Reviewer): boolean =>
  votes?.some(({ reviewer }) => isSamePerson(reviewer.id, id)) ?? false;

/**
 * What a review host uses. Each method returns once Core holds the decision, with the state that followed.
 * The checks here give people a reason; the gate makes them again, and is what counts.
 */
export class ReviewClient {
  readonly #attester: Attester;

  constructor(options: ReviewClientOptions) {
    this.#attester = new Attester(options, 'review', options.reviewKey);
  }

  async approve(runId: string, options: ApproveOptions): Promise<RunState> {
    const { reason, ...vote } = parseOrThrow(approveSchema, options, 'INVALID_REQUEST', 'The approval');
    const { log, reviewer } = await this.#attester.loadFor(runId, vote);
    const { status, review } = evidenceState(log.record, Date.now());
    if (includes(review?.approvedBy, reviewer) && !log.record.close) await this.#refuseSecondVote(log, 'review');
    assertUndecided(log);
    const policyDigest = log.record.attested('rule')[0]?.statement.policy.digest;
    if (status !== 'awaiting_review' || !policyDigest)
      throw new GuardedError('NOT_WAITING', `Run ${runId} is not waiting for review.`);
    assertEligible(log, reviewer);
    const event = await log.store({ purpose: 'approval', policyDigest, reviewer, reason });
    const isTakenIn = (state: RunState): boolean =>
      includes(state.review?.approvedBy, reviewer) || state.claim !== undefined;
    return this.#attester.announce(log, 'review', event, isTakenIn);
  }

  /** Final, whatever approvals there are. Throws `ALREADY_CLAIMED` if it came after the claim. */
  async reject(runId: string, options: RejectOptions): Promise<RunState> {
    const { reason, ...vote } = parseOrThrow(rejectSchema, options, 'INVALID_REQUEST', 'The rejection');
    const { log, reviewer } = await this.#attester.loadFor(runId, vote);
    // The requester may always withdraw a request.
    if (!isSamePerson(reviewer.id, log.record.request.requested_by)) assertEligible(log, reviewer);
    const isRejected = (): boolean => !log.record.claim && log.record.close?.statement.status === 'rejected';
    if (!isRejected()) assertUndecided(log);
    const event = await close(log, { purpose: 'close', status: 'rejected', reviewer, reason });
    if (!isRejected()) assertUndecided(log);
    return this.#attester.announce(log, 'review', event, () => false);
  }

  /**
   * Settles an ambiguous run. "Done" takes one person and the provider's reference. "Not done" takes as many
   * people as the approval did, and counts only from the state's `claim.resolvableAt`.
   */
  async resolve(runId: string, options: ResolveOptions): Promise<RunState> {
    const finding = parseOrThrow(resolveSchema, options, 'INVALID_REQUEST', 'The resolution');
    const { reason } = finding;
    const { log, reviewer } = await this.#attester.loadFor(runId, finding);
    const issuedAtMs = Date.now();
    const standing = standingOf(log.record, issuedAtMs);
    const claim = log.record.claim?.event.commitment;
    if (!claim || standing?.status !== 'ambiguous')
      throw new GuardedError('NOT_AMBIGUOUS', `Run ${runId} is not ambiguous.`);
    assertEligible(log, reviewer);

    const reference = finding.resolution === 'done' ? finding.reference : undefined;
    const hasVoted = (state = evidenceState(log.record, issuedAtMs)): boolean =>
      includes(state.claim?.notDoneBy, reviewer);
    if (!reference && hasVoted()) await this.#refuseSecondVote(log, 'resolution');
    if (!reference && issuedAtMs < standing.resolvableAtMs) throw coolingOff(runId, standing.resolvableAtMs);
    const event = await log.store({ purpose: 'resolution', claim, reference, reviewer, reason, issuedAtMs });
    // Core's clock is the one that counts, and it may be behind ours.
    if (!reference && !hasVoted()) throw coolingOff(runId, standing.resolvableAtMs);
    return this.#attester.announce(log, 'resolution', event, (state) => !reference && hasVoted(state));
  }

  /** Every event of the run's decision, verified. Core walks the whole workspace for it. */
  async timeline(runId: string): Promise<TimelineEntry[]> {
    const { core, trust } = this.#attester.ledger;
    return timelineOf(await core.getEvents(await this.#attester.decisionOf(runId)), trust);
  }

  /** Core's evidence bundle of the run, a ZIP for `verifyBundle`. */
  async exportBundle(runId: string): Promise<Uint8Array> {
    return this.#attester.ledger.core.exportBundle(await this.#attester.decisionOf(runId));
  }

  async #refuseSecondVote(log: DecisionLog, signal: 'review' | 'resolution'): Promise<never> {
    // People try again when nothing seems to happen, which may be because the first signal was lost.
    await this.#attester.signal(log, signal);
    throw new GuardedError('ALREADY_VOTED', `This reviewer has already voted on run ${log.record.request.run}.`);
  }
}

function assertEligible({ record }: DecisionLog, reviewer: Reviewer): void {
  for (const requirement of requirementsOf(record)) {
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

function coolingOff(runId: string, resolvableAtMs: number): GuardedError {
  const message = `A frozen worker could still make the call of run ${runId}. "Not done" counts from ${new Date(resolvableAtMs).toISOString()}.`;
  return new GuardedError('COOLING_OFF', message, { retryAfterMs: Math.max(0, resolvableAtMs - Date.now()) });
}
