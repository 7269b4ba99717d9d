// "Reject and propose other arguments".

import { copyArguments, parseArguments, selectFacts } from '../../action/arguments.js';
import { parseCaller } from '../../action/request.js';
import { digestOf } from '../../evidence/hashes.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Caller, Reviewer, RunRequest } from '../../protocol/request.js';
import { MAX_ATTEMPTS, parseRunId } from '../../protocol/run-id.js';
import type { RunState } from '../../protocol/state.js';
import { parseJson } from '../api/json-body.js';
import { hasVoted, mayReject, whyCannotVote } from './eligibility.js';
import type { Form } from './forms.js';
import type { Visit } from './site.js';

/** Room for the largest arguments, indented and percent-encoded. */
export const MAX_PROPOSAL_BYTES = 2 * 1024 * 1024;

const UPTAKE_TIMEOUT_MS = 5000;

export function whyNoProposal({ actions, session: { reviewer } }: Visit, state: RunState): GuardedError | undefined {
  if (!actions.has(state.action)) {
    return new GuardedError(
      'UNKNOWN_ACTION',
      `The inbox cannot check an edit of ${state.action}. Add it to its actions.`,
    );
  }
  if (parseRunId(state.id).attempt >= MAX_ATTEMPTS) {
    return new GuardedError('NOT_SUPERSEDABLE', `An operation has at most ${MAX_ATTEMPTS} attempts.`);
  }
  // Whoever rejected it may still propose, so a failure between the two steps can be made good.
  const isOwnRejection = hasVoted(reviewer, state.rejectedBy && [state.rejectedBy]);
  if (state.status !== 'awaiting_review' && !isOwnRejection) {
    return new GuardedError('NOT_WAITING', 'This request is no longer waiting for review.');
  }
  return mayReject(reviewer, state) ? undefined : whyCannotVote(reviewer, state);
}

export function mayPropose(visit: Visit, state: RunState): boolean {
  return !whyNoProposal(visit, state);
}

/** Checks all that can be checked, then rejects the run and starts its successor, whose ID it returns. */
export async function propose(visit: Visit, runId: string, form: Form): Promise<string> {
  const { client, reviews, actions, session } = visit;
  const { state, request, args: before } = await client.get(runId).details();
  const action = actions.get(state.action);
  const refusal = whyNoProposal(visit, state);
  if (refusal || !action) throw refusal;

  const args = copyArguments(parseEdit(form.args));
  const parsed = await parseArguments(action, args);
  if (before !== undefined && digestOf(parsed) === digestOf(before)) {
    throw new GuardedError('INVALID_ARGUMENTS', 'These are the arguments that were asked for. Change one of them.');
  }
  const caller = callerOfSuccessor(request, session.reviewer);
  selectFacts(action, parsed, { authority: caller.authority, context: caller.context ?? {} });

  const reason = form.reason ?? 'Other arguments were proposed.';
  await reviews.reject(runId, { reviewer: session.reviewer, argsDigest: form.argsDigest ?? '', reason });
  try {
    const { operationId } = state;
    const successor = await client.start(action, { ...caller, operationId, args, supersedes: runId });
    await successor.wait({ timeout: UPTAKE_TIMEOUT_MS });
    return successor.id;
  } catch (error) {
    if (!(error instanceof GuardedError)) throw error;
    const message = `The request is rejected, and your proposal may not have started. You can send it again. ${error.message}`;
    throw new GuardedError(error.code, message);
  }
}

function parseEdit(text = ''): unknown {
  try {
    JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the text.
    const position = /position (\d+)/.exec((error as Error).message)?.[1];
    const where = position ? ` on line ${text.slice(0, Number(position)).split('\n').length}` : '';
    throw new GuardedError('INVALID_JSON', `The arguments are not valid JSON${where}. Check the quotes and commas.`);
  }
  // The API's reader refuses a repeated key or a number that parsing would change.
  return parseJson(Buffer.from(text));
}

/** The editor chose the arguments, so the editor is the requester whom the gate bars. The model had no part in them. */
function callerOfSuccessor(request: RunRequest, editor: Reviewer): Caller {
  const { agent, authority, context, metadata } = request;
  return parseCaller({ agent, authority, context, metadata, requestedBy: { id: editor.id } });
}
