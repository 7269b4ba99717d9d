import type { Reviewer } from '../protocol/request.js';
import type { ReviewRequirement } from '../protocol/verdict.js';

/** Spellings that differ only in case or Unicode form are one person: the safe side, for counting and barring alike. */
function personOf(id: string): string {
  return id.normalize('NFKC').toLowerCase();
}

export function isSamePerson(left: string, right: string | undefined): boolean {
  return right !== undefined && personOf(left) === personOf(right);
}

/** Why a person's vote would not count, if it would not. */
export function whyBarred(
  reviewer: Reviewer,
  { role, excludeRequester }: ReviewRequirement,
  requesters: readonly string[],
): 'ROLE_REQUIRED' | 'REQUESTER_EXCLUDED' | undefined {
  if (excludeRequester && requesters.some((id) => isSamePerson(reviewer.id, id))) return 'REQUESTER_EXCLUDED';
  if (role !== undefined && !reviewer.roles?.includes(role)) return 'ROLE_REQUIRED';
  return undefined;
}

/** The first vote of each person who meets every requirement. */
export function countedVotes<Vote extends { statement: { reviewer: Reviewer; bulk?: boolean } }>(
  votes: readonly Vote[],
  requirements: readonly ReviewRequirement[],
  requesters: readonly string[],
): Vote[] {
  const byPerson = new Map<string, Vote>();
  for (const vote of votes) {
    const { reviewer, bulk } = vote.statement;
    const isBarred = requirements.some(
      (requirement) => whyBarred(reviewer, requirement, requesters) || (bulk && requirement.excludeBulk),
    );
    if (!isBarred && !byPerson.has(personOf(reviewer.id))) byPerson.set(personOf(reviewer.id), vote);
  }
  return [...byPerson.values()];
}

export function votesNeeded(requirements: readonly ReviewRequirement[]): number {
  return Math.max(0, ...requirements.map(({ approvals }) => approvals));
}
