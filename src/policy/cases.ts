import { z } from 'zod';
import { isObject, type JsonObject } from '../protocol/json.js';
import type { Verdict } from '../protocol/verdict.js';
import { evaluateRule, type PolicyInput } from './evaluate.js';
import type { Policy } from './rule.js';
import { amount, expected, flag, label, prose, record, text } from './schema.js';

/** The verdict that a case expects. What it leaves out is not compared. */
export interface Expectation {
  effect: Verdict['effect'];
  approvals?: number;
  role?: string;
  excludeRequester?: boolean;
  excludeBulk?: boolean;
  /** Text that the verdict's reason must contain. */
  reason?: string;
}

export interface PolicyCase {
  name: string;
  /** Where the case starts in its file, from 1. */
  line: number;
  input: PolicyInput;
  expected: Expectation;
}

export interface CaseResult extends Omit<PolicyCase, 'input'> {
  actual: Verdict;
  passed: boolean;
}

const values = z.custom<JsonObject>(isObject, expected('a map, such as { amount: 250 }'));

const expectation = record({
  effect: z.enum(['allow', 'block', 'review', 'external'], expected('allow, block, review or external')),
  approvals: z.int(expected('a whole number')).optional(),
  role: label(64).optional(),
  exclude_requester: flag.optional(),
  exclude_bulk: flag.optional(),
  reason: text(300).optional(),
}).transform(
  ({ exclude_requester: excludeRequester, exclude_bulk: excludeBulk, ...rest }): Expectation => ({
    ...rest,
    ...(excludeRequester !== undefined && { excludeRequester }),
    ...(excludeBulk !== undefined && { excludeBulk }),
  }),
);

export const caseSchema = record({
  name: prose(200).optional(),
  facts: values.default({}),
  authority: record({
    actingFor: text(256).default('example'),
    scope: z.array(text(256), expected('a list of text')).optional(),
    limitUsd: amount.optional(),
  }).prefault({}),
  agent: record({ id: text(256).default('example'), version: text(256).optional() }).prefault({}),
  context: values.default({}),
  expect: z.preprocess((value) => (isObject(value) ? value : { effect: value }), expectation),
});

/** Evaluates each case exactly as a worker would. */
export function runPolicyCases({ policy, cases }: { policy: Policy; cases: PolicyCase[] }): CaseResult[] {
  return cases.map(({ input, ...rest }) => {
    const actual = evaluateRule(policy.rule, input);
    return { ...rest, actual, passed: meets(actual, rest.expected) };
  });
}

function meets(actual: Verdict, { reason = '', ...exact }: Expectation): boolean {
  const fields: Record<string, unknown> = { excludeBulk: false, ...actual };
  return actual.reason.includes(reason) && Object.entries(exact).every(([key, value]) => fields[key] === value);
}
