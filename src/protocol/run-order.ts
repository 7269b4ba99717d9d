import type { RunState } from './state.js';

export const RUN_ORDERS = ['expiry', 'oldest', 'newest', 'largest', 'smallest'] as const;
export type RunOrder = (typeof RUN_ORDERS)[number];

const KEYS: Record<RunOrder, { of(state: RunState): string | number | undefined; direction: 1 | -1 }> = {
  expiry: { of: ({ expiresAt }) => expiresAt, direction: 1 },
  oldest: { of: ({ createdAt }) => createdAt, direction: 1 },
  newest: { of: ({ createdAt }) => createdAt, direction: -1 },
  largest: { of: ({ amount }) => amount?.value, direction: -1 },
  smallest: { of: ({ amount }) => amount?.value, direction: 1 },
};

/** A run that lacks the value comes last. Ties go by ID, so that every reading gives the same order. */
export function comparerOf(order: RunOrder): (left: RunState, right: RunState) => number {
  const { of: keyOf, direction } = KEYS[order];
  return (left, right) => {
    const one = keyOf(left);
    const other = keyOf(right);
    if (one === other) return left.id === right.id ? 0 : left.id < right.id ? -1 : 1;
    if (one === undefined || other === undefined) return one === undefined ? 1 : -1;
    return one < other ? -direction : direction;
  };
}
