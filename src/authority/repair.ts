// What a run needs after Core has been restored from a backup.

import type { StatementOf } from '../evidence/statements.js';
import { wasRejected } from './lineage.js';
import { type DecisionRecord, timeOf } from './record.js';
import { aboutClaim, standingOf } from './standing.js';

export interface Damage {
  /** What Core has of the run. `undefined` if it has lost the whole decision. */
  stored: DecisionRecord | undefined;
  /** What the run's workflows have seen, for each decision that it has had. */
  remembered: readonly DecisionRecord[];
  /** What workers have said of a call that Core had not stored. */
  unrecorded: readonly CallFact[];
  /** Whether any workflow of the run ever scheduled the tool activity. */
  scheduledTool: boolean;
  /** What Core has from before this time is from before the restore. */
  lostAtMs: number;
}

export type CallFact = StatementOf<'receipt' | 'outcome' | 'decline'>;

export interface Repair {
  /** The tool may have been called, and Core does not say so. Such a run is never closed: that permits a successor. */
  fence?: true;
  /** Beside a fence or a claim it ends nothing, and only keeps a rejection on record. */
  close?: StatementOf<'close'>;
  /** What is known of the call, and missing in Core. */
  facts: CallFact[];
}

export function repairOf(damage: Damage): Repair {
  const { stored, remembered, scheduledTool, lostAtMs } = damage;
  if (stored?.claim) return { close: lostRejection(damage), facts: missingFacts(damage, stored) };
  // A close from before the restore took the claim's key while Core still knew of every claim.
  const wasClosedInTime = stored?.close && timeOf(stored.close.event) < lostAtMs;
  const mayHaveCalled = remembered.some(({ claim }) => claim) || (scheduledTool && !wasClosedInTime);
  if (mayHaveCalled) return { fence: true, close: lostRejection(damage), facts: missingFacts(damage, undefined) };
  const lostClose = stored?.close ? undefined : remembered.find(({ close }) => close)?.close?.statement;
  return { close: lostRejection(damage) ?? lostClose, facts: [] };
}

function missingFacts({ remembered, unrecorded }: Damage, stored: DecisionRecord | undefined): CallFact[] {
  const factsOf = (record: DecisionRecord): CallFact[] =>
    (['receipt', 'outcome', 'decline'] as const).flatMap((purpose) =>
      aboutClaim(record, purpose).map(({ statement }) => statement),
    );
  const keyOf = (fact: CallFact): string =>
    JSON.stringify(fact.purpose === 'outcome' ? [fact.observer, fact.outcome, fact.asOf] : fact.purpose);
  const known = [...lostLateFinds(remembered, stored), ...remembered.flatMap(factsOf), ...unrecorded]
    // A decline permits a successor, so it is restored only for the very claim that it was about.
    .filter(({ purpose, claim }) => purpose !== 'decline' || claim === stored?.claim?.event.commitment);
  const missing = new Map(known.map((fact) => [keyOf(fact), fact]));
  for (const fact of stored ? factsOf(stored) : []) missing.delete(keyOf(fact));
  return [...missing.values()];
}

/**
 * A run whose late find was lost would stand as declined again, and permit a successor. A worker's key cannot sign
 * for the person, so the find comes back as a receipt that names them as its observer.
 */
function lostLateFinds(remembered: readonly DecisionRecord[], stored: DecisionRecord | undefined): CallFact[] {
  // No finding depends on the time of reading.
  if (stored && standingOf(stored, 0)?.status === 'executed') return [];
  return remembered.flatMap((record) => {
    const { claim, reference, decline, resolution } = standingOf(record, 0) ?? {};
    if (!claim || !reference || !decline || !resolution) return [];
    return { purpose: 'receipt', claim, reference, observer: resolution.statement.reviewer.id };
  });
}

/** A lost rejection is restored even beside another ending, since it binds every successor. */
function lostRejection({ stored, remembered }: Damage): StatementOf<'close'> | undefined {
  if (!remembered.some(wasRejected) || (stored && wasRejected(stored))) return undefined;
  const closes = remembered.flatMap((record) => record.attested('close').map(({ statement }) => statement));
  return closes.find(({ status }) => status === 'rejected') ?? { purpose: 'close', status: 'rejected' };
}
