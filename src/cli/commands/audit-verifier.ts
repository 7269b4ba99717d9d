import { readFile } from 'node:fs/promises';
import { sha256 } from '../../evidence/hashes.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Context } from '../context.js';
import { assertWritable, writeOut } from '../files.js';

const PAGE = new URL('../../verifier.html', import.meta.url);

export async function writeVerifier(context: Context, { out, force }: { out: string; force?: boolean }): Promise<void> {
  assertWritable(context, { out, force });
  const page = await readFile(PAGE).catch(() => {
    throw new GuardedError('FILE_UNREADABLE', 'The verifier has not been built. In a checkout, run `npm run ready`.');
  });
  await writeOut(context, out, page, { replace: true });
  const digest = sha256(page);
  context.terminal.result({ file: out, sha256: digest }, [
    `Wrote ${out}. Open it in a browser: it needs no network.`,
    `Its SHA-256 is ${digest}.`,
  ]);
}
