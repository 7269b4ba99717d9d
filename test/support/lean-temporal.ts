// Tests start dozens of Temporal servers. They find a script on their PATH that starts the real one more cheaply.

import { spawnSync } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { findTemporalBinary } from '../../src/local/temporal-binary.js';
import { replaceFile } from './prebuilt.js';

const SCRIPT = fileURLToPath(new URL('../../.guarded/prebuilt/bin/temporal', import.meta.url));

/** What a large cluster needs, and a server that lives for seconds does not. */
const SETTINGS = [
  'matching.numTaskqueueReadPartitions=1',
  'matching.numTaskqueueWritePartitions=1',
  'worker.taskQueueScannerEnabled=false',
  'worker.historyScannerEnabled=false',
  'worker.perNamespaceWorkerCount=0',
];

/** Most of a start is the server hashing its own executable. Under Linux's loader, that is the small loader. */
const LOADERS = ['/lib64/ld-linux-x86-64.so.2', '/lib/ld-linux-aarch64.so.1'];

export async function writeLeanTemporal(): Promise<void> {
  const temporal = await findTemporalBinary();
  if (!temporal || process.platform === 'win32') return rm(SCRIPT, { force: true });
  const loader = LOADERS.find((path) => spawnSync(path, ['--verify', temporal]).status === 0) ?? '';
  const settings = SETTINGS.map((setting) => `--dynamic-config-value ${setting}`).join(' ');
  const lines = ['#!/bin/sh', `[ "$1" = server ] && set -- "$@" ${settings}`, `exec ${loader} '${temporal}' "$@"`];
  await replaceFile(SCRIPT, lines.join('\n'), 0o755);
}
