// What the commands share that work out something from an archive.

import type { ArchiveSource } from '../audit/period/lines.js';
import { counted, figure } from '../audit/period/wording.js';
import type { ReadRunsOptions, VerifiedArchive } from '../audit/read-runs.js';
import { GuardedError } from '../protocol/errors.js';
import type { Context } from './context.js';
import { type KeyFlags, readKeyFlags } from './evidence-files.js';
import { EXIT, type ExitCode } from './exit-codes.js';
import { readChunks } from './files.js';
import { ProgressBar } from './progress-bar.js';

const MAX_LISTED = 50;

export async function readBothKeyFlags(context: Context, flags: KeyFlags): Promise<ReadRunsOptions> {
  const { publicKeys, trustedKeys } = await readKeyFlags(context, flags);
  if (publicKeys.length > 0 && trustedKeys) return { publicKeys, trustedKeys };
  throw new GuardedError('USAGE', 'An archive is verified first. Give --key and --trust, as for `guarded verify`.');
}

/** Gives `read` the file, and the keys with a progress bar. */
export function withArchive<T>(
  context: Context,
  file: string,
  keys: ReadRunsOptions,
  read: (source: ArchiveSource, options: ReadRunsOptions) => Promise<T>,
): Promise<T> {
  const bar = new ProgressBar(context.terminal.streams.stderr, 'Verifying');
  return read(readChunks(context, file), { ...keys, onProgress: bar.update.bind(bar) }).finally(() => bar.clear());
}

/** Says what is amiss with the archive itself, and returns the exit code that `guarded verify` gives it. */
export function noteArchive({ terminal }: Context, { verdict, warnings, findingCount }: VerifiedArchive): ExitCode {
  terminal.note(...warnings.map(({ code, message }) => `${code}: ${message}`));
  if (findingCount === 0) return verdict === 'partial' ? EXIT.legacy : EXIT.ok;
  terminal.note(`The archive shows ${counted(findingCount, 'thing')} to look into. See \`guarded verify\`.`);
  return EXIT.failed;
}

/** The lines for the first few of the items, and how many are left. */
export function firstFew<T>(items: T[], toLines: (shown: T[]) => string[]): string[] {
  const more =
    items.length > MAX_LISTED ? [`And ${figure(items.length - MAX_LISTED)} more. --json lists them all.`] : [];
  return [...toLines(items.slice(0, MAX_LISTED)), ...more];
}
