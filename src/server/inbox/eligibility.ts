// Lets a page say why a person cannot vote before they try. It enforces nothing: the gate does.

import { isSamePerson, whyBarred } from '../../authority/quorum.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Reviewer } from '../../protocol/request.js';
import { type RunState, type Vote, votersOf } from '../../protocol/state.js';

export function hasVoted({ id }: Reviewer, votes: Vote[] | undefined): boolean {
  return votes?.some(({ reviewer }) => isSamePerson(reviewer.id, id)) ?? false;
}

/** Why the person is not one whose vote counts on this run, if so. */
export function whyCannotVote(reviewer: Reviewer, state: RunState): GuardedError | undefined {
  const { requestedBy, earlierRequesters = [] } = state;
  const review = votersOf(state);
  const code = review && whyBarred(reviewer, review, earlierRequesters.concat(requestedBy?.id ?? []));
  if (code === 'ROLE_REQUIRED')
    return new GuardedError(code, `This needs the role ${review?.role}, which your sign-in did not show.`);
  const what = isSamePerson(reviewer.id, requestedBy?.id) ? 'this' : 'an earlier attempt';
  return code && new GuardedError(code, `You requested ${what}, so other people must decide it.`);
}

/** The requester may always withdraw a request. */
export function mayReject(reviewer: Reviewer, state: RunState): boolean {
  return isSamePerson(reviewer.id, state.requestedBy?.id) || !whyCannotVote(reviewer, state);
}
