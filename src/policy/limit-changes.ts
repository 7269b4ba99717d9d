// A total outlives its policy's versions, so every version must mean the same by it.

import { isObject } from '../protocol/json.js';
import { type Limit, toWindowMs } from './limits.js';
import type { Policy } from './rule.js';
import { invalidPolicy, oneLine } from './schema.js';

/** Throws `INVALID_POLICY` if a limit has another `per`, `amount` or `window` than its ID had in any published version. */
export function assertLimitsKeepMeaning(
  { id, rule }: Policy,
  published: ReadonlyArray<{ id: string; version: string; rule: unknown }>,
): void {
  const versions = published.filter((other) => other.id === id);
  const issues = limitsOf(rule).flatMap((limit, index) =>
    (['per', 'amount', 'window'] as const).flatMap((field) => {
      const differs = (earlier: Limit): boolean =>
        earlier.id === limit.id && meaningOf(earlier, field) !== meaningOf(limit, field);
      const earlier = versions.find((version) => limitsOf(version.rule).some(differs));
      if (!earlier) return [];
      const message = `differs from version ${earlier.version}, whose totals limit ${limit.id} still holds; put it back, or give the limit a new id, which starts from 0`;
      return { path: `rule.limits.${index}.${field}`, message };
    }),
  );
  if (issues.length > 0) throw invalidPolicy(issues);
}

export function limitsOf(rule: unknown): Limit[] {
  return isObject(rule) && Array.isArray(rule.limits) ? (rule.limits.filter(isObject) as unknown as Limit[]) : [];
}

export function windowMsOf({ window }: Limit): number | undefined {
  return typeof window === 'string' ? toWindowMs(window) : undefined;
}

function meaningOf(limit: Limit, field: 'per' | 'amount' | 'window'): string | number | undefined {
  return field === 'window' ? windowMsOf(limit) : oneLine(String(limit[field] ?? ''));
}
