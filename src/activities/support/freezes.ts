import { freezeOn } from '../../authority/freeze.js';
import type { RunContext } from './run-context.js';

/** Sets `run.freeze` from a reading that begins now. Returns the number of the entry that it read. */
export async function readFreezes(run: RunContext): Promise<number> {
  const { freezes, entry } = await run.env.ledger.freezes.read();
  run.freeze = freezeOn(run.log.record, freezes);
  return entry;
}

/**
 * Reads the freezes if the run may be frozen, or if the worker's last reading is older than `maxAgeMs`.
 * This only saves work. What stops a call is the reading just before the claim.
 */
export async function lookAtFreezes(run: RunContext, maxAgeMs = Number.POSITIVE_INFINITY): Promise<void> {
  const { known, readAtMs } = run.env.ledger.freezes;
  const mayBeFrozen = run.input.state.code === 'FROZEN' || freezeOn(run.log.record, known);
  if (mayBeFrozen || Date.now() - readAtMs > maxAgeMs) await readFreezes(run);
}
