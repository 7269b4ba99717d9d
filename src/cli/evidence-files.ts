// What the offline commands read. They take no setting: what is trusted is only what the flags name.

import type { ArchiveReport } from '../audit/period/report.js';
import { type VerifyArchiveOptions, verifyArchive } from '../audit/period/verify-archive.js';
import { readPublicKeys } from '../evidence/keys.js';
import { readTrust, type TrustedKeys } from '../evidence/trust.js';
import type { Context } from './context.js';
import { blame, readText } from './files.js';
import { keepHeapSmall } from './heap.js';
import { ProgressBar } from './progress-bar.js';
import { parseTypedJson } from './typed-json.js';

export interface KeyFlags {
  key?: string[];
  trust?: string;
}

export async function readKeyFlags(
  context: Context,
  { key: keys = [], trust }: KeyFlags,
): Promise<{ publicKeys: string[]; trustedKeys?: TrustedKeys }> {
  return {
    publicKeys: (await Promise.all(keys.map((path) => readKeyFile(context, path)))).flat(),
    trustedKeys: trust === undefined ? undefined : await readTrustFile(context, trust),
  };
}

async function readKeyFile(context: Context, path: string): Promise<string[]> {
  return readPublicKeys(await readText(context, path), path).map(({ pem }) => pem);
}

async function readTrustFile(context: Context, path: string): Promise<TrustedKeys> {
  const trustedKeys = parseTypedJson(await readText(context, path), path) as TrustedKeys;
  blame(path, () => readTrust(trustedKeys));
  return trustedKeys;
}

/** `verifyArchive` with a progress bar, on the chunks that `readChunks` gives. */
export function verifyWithProgress(
  context: Context,
  chunks: AsyncIterable<Uint8Array>,
  options: VerifyArchiveOptions,
): Promise<ArchiveReport> {
  keepHeapSmall();
  const bar = new ProgressBar(context.terminal.streams.stderr, 'Verifying');
  return verifyArchive(chunks, { ...options, onProgress: bar.update.bind(bar) }).finally(() => bar.clear());
}
