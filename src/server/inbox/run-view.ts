import { type Change, changesOf } from '../../client/changes.js';
import type { PolicyChange } from '../../client/review-client.js';
import { digestOf } from '../../evidence/hashes.js';
import type { GuardedError } from '../../protocol/errors.js';
import { formatRunId, parseRunId } from '../../protocol/run-id.js';
import { isFinal, type RunDetails, type RunState } from '../../protocol/state.js';
import { maySee } from './scope.js';
import type { Visit } from './site.js';

/** A run as far as it can be shown. Without a worker there is only its state. */
export interface RunView extends Partial<RunDetails> {
  state: RunState;
  /** Why there are no details. */
  unavailable?: GuardedError;
  successorId?: string;
  /** How the arguments differ from those of the attempt before. */
  changes?: Change[];
  policyChange?: PolicyChange;
  /** Set when Core could not say whether the policy has changed. */
  isPolicyUnknown?: boolean;
}

/** `problem` is what the same request has just met: a missing worker is not waited for twice. */
export async function readRunView(visit: Visit, runId: string, problem?: GuardedError): Promise<RunView> {
  const { client, explain } = visit;
  const run = client.get(runId);
  const state = await run.status();
  if (problem?.code === 'WORKER_UNAVAILABLE') return { state, unavailable: problem };
  const [details, before, policy] = await Promise.all([
    run.details().catch((error: unknown): RunView => ({ state, unavailable: explain(error) })),
    readEarlierArguments(visit, state),
    readPolicyChange(visit, state),
  ]);
  const changes = before === undefined || details.args === undefined ? undefined : changesOf(before, details.args);
  const view: RunView = { ...details, changes, ...(details.state.status === state.status && policy) };
  if (!isFinal(view.state.status)) return view;

  const identity = parseRunId(runId);
  const successor = client.get(formatRunId({ ...identity, attempt: identity.attempt + 1 }));
  // Most runs have none, and the page is of use without the link.
  return { ...view, successorId: (await successor.status().catch(() => undefined))?.id };
}

/** The page is of use without them, so a failure leaves them out. */
async function readEarlierArguments({ client, session }: Visit, { supersedes }: RunState): Promise<RunDetails['args']> {
  if (supersedes === undefined) return undefined;
  const earlier = await client
    .get(supersedes)
    .details()
    .catch(() => undefined);
  return earlier && maySee(session.reviewer, earlier.state.actingFor) ? earlier.args : undefined;
}

/** A request can still be read while Core is down. */
export async function readPolicyChange({ reviews }: Visit, state: RunState): Promise<Partial<RunView>> {
  return reviews.policyChange(state).then(
    (policyChange) => ({ policyChange }),
    () => ({ isPolicyUnknown: true }),
  );
}

export function isCoolingOff({ claim }: RunState): boolean {
  return claim !== undefined && Date.now() < Date.parse(claim.resolvableAt);
}

/** Changes when an open page of the run has become stale. */
export function revisionOf({ state, policyChange }: RunView): string {
  const { status, outcome, review, claim } = state;
  const isWaitingOut = status === 'ambiguous' && isCoolingOff(state);
  return digestOf({
    status,
    outcome,
    votes: review?.approvedBy.length,
    notDone: claim?.notDoneBy.length,
    rejections: state.alsoRejectedBy?.length,
    isWaitingOut,
    policyChange,
  });
}
