import { z } from 'zod';
import { parseOrThrow } from '../../action/parse.js';
import { GuardedError } from '../../protocol/errors.js';
import type { ArchiveSource } from '../period/lines.js';
import { type ReadRunsOptions, readRuns, type VerifiedArchive } from '../read-runs.js';
import { type CompareOptions, Comparer, type Comparison } from './compare.js';
import { readStatement, type StatementOptions } from './read.js';

export interface MatchOptions extends ReadRunsOptions, StatementOptions, CompareOptions {}

/** What `matchStatement` found. It is plain JSON, with text from the statement and the evidence: escape it to show it. */
export interface MatchReport extends Comparison {
  archive: VerifiedArchive;
  statement: {
    /** How many rows were read as effects. */
    effects: number;
    /** How many rows `where` left out. */
    filtered: number;
    /** The rows that were taken for totals or notes. */
    skippedRows: number[];
  };
}

const name = z.string().trim().min(1);
const optionsSchema = z.object({
  referenceColumn: name,
  amountColumn: name.optional(),
  currencyColumn: name.optional(),
  decimal: z.enum(['.', ',']).optional(),
  where: z.record(name, z.array(z.string().trim()).min(1)).optional(),
  by: z.enum(['reference', 'operation', 'idempotency-key']).optional(),
  actions: z.array(name).min(1).optional(),
  amountFact: name.optional(),
  factDecimals: z.int().min(0).max(18).optional(),
});

/**
 * Verifies an archive, and compares its runs with a provider's statement in CSV.
 * Throws `INVALID_STATEMENT` before it reads the archive, and `EVIDENCE_INVALID` for an archive that is invalid.
 */
export async function matchStatement(
  source: ArchiveSource,
  csv: Uint8Array | string,
  options: MatchOptions,
): Promise<MatchReport> {
  if (typeof csv !== 'string' && !(csv instanceof Uint8Array)) {
    throw new GuardedError('INVALID_REQUEST', "Give the statement's bytes or text, as `readFile` returns them.");
  }
  const checked = parseOrThrow(optionsSchema, options, 'INVALID_REQUEST', 'The options of the match');
  const { effects, filtered, skippedRows } = readStatement(csv, checked);
  const comparer = new Comparer(checked);
  const archive = await readRuns(source, options, (run) => comparer.add(run));
  return { archive, statement: { effects: effects.length, filtered, skippedRows }, ...comparer.compare(effects) };
}
