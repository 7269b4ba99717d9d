// A threshold rule's verdict is one of Core's codes, which names no threshold. This says it with the rule's numbers.

import { z } from 'zod';
import { formatAmount } from '../protocol/amount.js';
import { clipText } from '../protocol/text.js';
import type { DecisionRecord } from './record.js';

const MAX_CURRENCY_LENGTH = 16;

const thresholdSchema = z.object({
  type: z.literal('amount_threshold'),
  auto_approve_max: z.number().default(0),
  hard_limit: z.number().optional(),
  currency: z.string().optional(),
});
const requestSchema = z.object({
  proposed_action: z.object({ currency: z.unknown().optional() }),
  authority: z.object({ limit_usd: z.number().optional() }),
});

/** `undefined` for any other rule, whose reasons are its author's own words. It never quotes the request's amount. */
export function explainThreshold(
  reason: string,
  rule: unknown,
  { currency, limitUsd = Infinity }: { currency?: unknown; limitUsd?: number },
): string | undefined {
  const threshold = thresholdSchema.safeParse(rule).data;
  if (!threshold) return undefined;
  const unit = typeof currency === 'string' ? clipText(currency, MAX_CURRENCY_LENGTH) : undefined;
  const amount = (value: number): string => formatAmount({ value, currency: unit });
  const hardLimit = threshold.hard_limit || Infinity;
  switch (reason) {
    case 'action_within_auto_approval_threshold':
      return `The amount is within ${amount(threshold.auto_approve_max)}, the most that goes without review`;
    case 'action_exceeds_auto_approval_threshold':
      return `The amount is over ${amount(threshold.auto_approve_max)}, the most that goes without review`;
    case 'action_exceeds_authorized_limit':
      return limitUsd < hardLimit
        ? `The amount is over ${formatAmount({ value: limitUsd, currency: 'USD' })}, the most that this agent may ask for`
        : `The amount is over ${amount(hardLimit)}, the most that the policy allows`;
    case 'currency_does_not_match_policy':
      return `The policy allows only ${threshold.currency}`;
    default:
      return undefined;
  }
}

/** The recorded verdict's explanation, from the rule and the request as Core signed them. */
export function explanationOf(record: DecisionRecord): string | undefined {
  const [rule] = record.attested('rule');
  if (!rule) return undefined;
  const request = requestSchema.safeParse(record.created.payload).data;
  return explainThreshold(rule.statement.verdict.reason, rule.event.payload.rule, {
    currency: request?.proposed_action.currency,
    limitUsd: request?.authority.limit_usd,
  });
}
