import { lineageAfter } from '../authority/lineage.js';
import type { Lineage } from '../evidence/statements.js';
import { GuardedError } from '../protocol/errors.js';
import { parseRunId, predecessorOf } from '../protocol/run-id.js';
import { close } from './claim.js';
import { DecisionLog } from './decision-log.js';
import type { Ledger } from './ledger.js';

export async function readLineage(
  ledger: Ledger,
  runId: string,
  decisionId: string | undefined,
): Promise<Lineage | undefined> {
  return lineageOf(await readEarlierAttempts(ledger, runId, decisionId));
}

/** Every earlier attempt of a run's operation, oldest first. `decisionId` is its predecessor's. */
export async function readEarlierAttempts(
  ledger: Ledger,
  runId: string,
  decisionId: string | undefined,
): Promise<DecisionLog[]> {
  const predecessorId = predecessorOf(parseRunId(runId));
  if (!predecessorId || !decisionId) return [];
  const log = await DecisionLog.load(ledger, predecessorId, decisionId);
  if (log.record.unreadable) {
    const message = `The evidence of run ${predecessorId} says more than this worker can read. Upgrade the workers.`;
    throw new GuardedError('STATEMENT_UNREADABLE', message);
  }
  if (log.record.close && !log.record.claim) await close(log, log.record.close.statement);
  return [...(await readEarlierAttempts(ledger, predecessorId, log.record.request.supersedes)), log];
}

export function lineageOf(earlierAttempts: readonly DecisionLog[]): Lineage | undefined {
  let lineage: Lineage | undefined;
  for (const { record } of earlierAttempts) lineage = lineageAfter(record, lineage, Date.now());
  return lineage;
}

/**
 * Asked between a successor's claim and its call, so that an effect that was stored before the claim always stops
 * the call. When Core cannot say, the answer is no.
 */
export async function areStillWithoutEffect(earlierAttempts: readonly DecisionLog[]): Promise<boolean> {
  // A closed attempt holds its claim's key for good, so only the claimed ones can change.
  const claimed = earlierAttempts.filter(({ record }) => record.claim);
  if (claimed.length === 0) return true;
  const readings = await Promise.allSettled(claimed.map((log) => log.refresh()));
  const isKnown =
    readings.every(({ status }) => status === 'fulfilled') && !claimed.some(({ record }) => record.unreadable);
  return isKnown && lineageOf(earlierAttempts) !== undefined;
}
