// Archives of a made-up past, exported by a real evidence server.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { type ExportArchiveOptions, exportArchive } from '../../src/client/export-archive.js';
import { CoreClient } from '../../src/core-client/core-client.js';
import { createWorkspace } from '../../src/core-client/provision.js';
import { DATABASE_FILE } from '../../src/core-server/data-folder.js';
import { startEmbeddedCore } from '../../src/core-server/embedded.js';
import { readKeysFolder } from '../../src/core-server/keys-folder.js';
import { openSqlite } from '../../src/core-server/store/open-sqlite.js';
import { History, trustedKeys } from './history.js';

export const MARCH = { since: '2026-03-01', until: '2026-03-31' };

export async function archiveBytes(options: ExportArchiveOptions) {
  const file = new PassThrough();
  const [bytes] = await Promise.all([buffer(file), exportArchive(file, options)]);
  return bytes;
}

/** An embedded server that holds the past that `write` makes up. */
export async function startWithHistory(write: (history: History) => void) {
  const dir = mkdtempSync(join(tmpdir(), 'archive-'));
  const server = await startEmbeddedCore({ dir, rateLimits: false });
  const { url, platformKey, publicKey } = server;
  const workspace = await createWorkspace({ url, platformKey, name: 'past' });
  const { workspaceId, auditorApiKey } = workspace;
  const history = new History(workspaceId);
  write(history);
  const { keyring } = readKeysFolder(dir);
  const store = await openSqlite(join(dir, DATABASE_FILE), keyring);
  await history.store(store, keyring);
  const core = new CoreClient({ url, workspaceId, apiKey: auditorApiKey, publicKeys: [publicKey] });
  return {
    url,
    workspace,
    /** Changes the database behind the server's back. */
    store,
    keyring,
    /** With the auditor's key. */
    core,
    /** For `verifyArchive`. */
    keys: { publicKey, trustedKeys },
    export: (period: Omit<ExportArchiveOptions, 'core'> = MARCH) => archiveBytes({ core, ...period }),
    async close() {
      await Promise.all([core.close(), store.close(), server.close()]);
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

/**
 * An archive, of March 2026 unless `period` says otherwise, with the keys that verify it.
 *
 *     const { archive, keys } = await makeArchive((history) => {
 *       history.run('refund:order-1', { at: '2026-03-02T10:00Z', facts: { amount: 25 } }).execute('re_1');
 *       history.run('refund:order-2', { at: '2026-03-03T10:00Z', verdict: REVIEW }).approve('reviewer-1').execute('re_2');
 *     });
 *     await verifyArchive(archive, { ...keys, onRun });
 */
export async function makeArchive(write: (history: History) => void, period = MARCH) {
  const past = await startWithHistory(write);
  try {
    return { archive: await past.export(period), keys: past.keys };
  } finally {
    await past.close();
  }
}
