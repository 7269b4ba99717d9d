import { expect, test } from 'vitest';
import { countedVotes, isSamePerson, votesNeeded, whyBarred } from '../../../src/authority/quorum.js';
import { approval, created, decide, person, review, rule } from './evidence.js';

const anyone = { approvals: 1, excludeRequester: false };
const finance = { ...anyone, role: 'finance' };
const notRequester = { ...anyone, excludeRequester: true };
const vote = (id: string, ...roles: string[]) => ({ statement: { reviewer: person(id, ...roles) } });

test('spellings that differ in case or Unicode form are one person', () => {
  expect(isSamePerson('Reviewer-1', 'reviewer-1')).toBe(true);
  expect(isSamePerson('\uFF52eviewer-1', 'reviewer-1')).toBe(true);
  expect(isSamePerson('re\u0301viewer', 'r\u00E9viewer')).toBe(true);
  expect(isSamePerson('\u1E9E', '\u00DF')).toBe(true);
  expect(isSamePerson('reviewer-1', 'reviewer-2')).toBe(false);
  expect(isSamePerson('reviewer-1', undefined)).toBe(false);
});

test('the requester is barred only where the policy says so', () => {
  expect(whyBarred(person('A'), notRequester, ['a'])).toBe('REQUESTER_EXCLUDED');
  expect(whyBarred(person('a'), notRequester, ['b', 'a'])).toBe('REQUESTER_EXCLUDED');
  expect(whyBarred(person('a'), anyone, ['a'])).toBeUndefined();
  expect(whyBarred(person('b'), notRequester, ['a'])).toBeUndefined();
});

test('a role must be held exactly', () => {
  expect(whyBarred(person('a', 'support', 'finance'), finance, [])).toBeUndefined();
  expect(whyBarred(person('a', 'Finance', 'finance-intern'), finance, [])).toBe('ROLE_REQUIRED');
  expect(whyBarred({ id: 'a', authenticatedBy: 'sso' }, finance, [])).toBe('ROLE_REQUIRED');
});

test("each person's first vote that meets every requirement counts", () => {
  const votes = [vote('a'), vote('a', 'finance'), vote('A', 'finance'), vote('b', 'finance'), vote('c', 'finance')];
  expect(countedVotes(votes, [finance, notRequester], ['b'])).toEqual([votes[1], votes[4]]);
});

test('the largest demand decides how many votes are needed', () => {
  expect(votesNeeded([])).toBe(0);
  expect(votesNeeded([anyone, { ...anyone, approvals: 3 }, { ...anyone, approvals: 2 }])).toBe(3);
});

test('the gate does not count an approval in bulk where the rule excludes it', () => {
  const inBulk = approval(person('a'), 3000, { bulk: true });
  const [open, oneByOne] = [rule(review()), rule(review(1, { excludeBulk: true }))];
  expect(decide([created(), open, inBulk]).result).toBe('allow');
  expect(decide([created(), oneByOne, inBulk])).toEqual({ result: 'wait', for: 'review' });
  expect(decide([created(), oneByOne, inBulk, approval(person('a'), 3500)]).result).toBe('allow');
});
