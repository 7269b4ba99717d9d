// Archives from a Core that cannot give its chain in pages. test/stack/audit.test.ts makes one from a real Temporal.

import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { verifyArchive, verifyBundle } from 'guarded-actions/evidence';
import { expect, test } from 'vitest';
import { digestOf, sha256 } from '../../../../src/evidence/hashes.js';
import { archiveBytes } from '../../../support/archive.js';
import { coreData, testWithCoreData } from '../../../support/outside-data.js';

const sample = (name: string) => readFileSync(new URL(`../../../fixtures/archive/${name}`, import.meta.url));

test('removing, adding or changing any one event of a run is reported, as is a run that is cut off or repeated', async () => {
  const lines = gunzipSync(sample('listed.jsonl.gz')).toString().trimEnd().split('\n');
  const publicKey = sample('core.pem').toString();
  const check = async (file: string[]) => {
    const { verdict, failures } = await verifyArchive(Buffer.from(file.join('\n')), { publicKey });
    return failures[0]?.code ?? verdict;
  };
  expect(await check(lines)).toBe('partial');

  const bundle = JSON.parse(lines[1]);
  const events = bundle.events.split('\n');
  expect(events.length).toBeGreaterThan(3);
  for (const [index, event] of events.entries()) {
    const edits = [
      events.toSpliced(index, 1),
      events.toSpliced(index, 0, event),
      events.with(index, event.replace('2026', '2025')),
    ];
    for (const edited of edits) {
      expect(await check(lines.with(1, JSON.stringify({ ...bundle, events: edited.join('\n') })))).toBe(
        'EVENT_ALTERED',
      );
    }
  }
  const { attestation_digest: _, signature, ...list } = JSON.parse(bundle.attestation);
  const forged = { ...list, files: { 'events.jsonl': sha256('') } };
  for (const digest of [digestOf(list), digestOf(forged)]) {
    const attestation = JSON.stringify({ ...forged, attestation_digest: digest, signature });
    expect(await check(lines.with(1, JSON.stringify({ attestation, events: '' })))).toBe('ATTESTATION_INVALID');
  }
  expect(await check(lines.slice(0, -1))).toBe('ARCHIVE_DAMAGED');
  expect(await check(lines.with(2, lines[1]))).toBe('EVENT_ALTERED');
});

test('a call after the end of the period is not one of the period, though its run is given whole', async () => {
  const [header, ...bundles] = gunzipSync(sample('listed.jsonl.gz')).toString().trimEnd().split('\n');
  const keys = { publicKey: `${sample('core.pem')}`, trustedKeys: JSON.parse(`${sample('trusted-keys.json')}`) };
  const audit = async (first: string) => (await verifyArchive(Buffer.from([first, ...bundles].join('\n')), keys)).audit;
  const { state } = (await audit(header)).runs.find((run) => run.requestedInPeriod && run.calledInPeriod);
  const { runs } = await audit(header.replace(/"until":"[^"]+"/, `"until":"${state.claim.at}"`));
  expect(runs.find((run) => run.state.id === state.id)).toMatchObject({
    requestedInPeriod: true,
    calledInPeriod: false,
  });
});

testWithCoreData(
  "each of LoopGrid Core's genuine bundles goes into an archive, and a legacy one is refused",
  async () => {
    const read = (name: string) => readFileSync(coreData('bundles', name));
    const publicKey = read('signer-public-key.pem').toString();
    const exportOne = (file: string) => {
      const workspaceId = verifyBundle(read(file), { publicKey }).decision.workspaceId;
      const core: any = { workspaceId, info: async () => ({}), exportBundle: async () => read(file) };
      const client: any = {
        list: async () => ({ runs: [{ decisionId: 'dec_1', createdAt: '2026-01-02T00:00:00Z' }] }),
      };
      return archiveBytes({ core, client, since: '2026-01-01' });
    };
    const genuine = JSON.parse(`${read('index.json')}`).filter(({ file }) => file.startsWith('genuine'));
    expect(genuine).toHaveLength(14);
    for (const { file } of genuine) {
      const report = await verifyArchive(await exportOne(file), {
        publicKey,
        trustedKeys: { execution: [], review: [] },
      });
      expect(report, file).toMatchObject({ verdict: 'partial', audit: { totals: { otherDecisions: 1 } } });
    }
    await expect(exportOne('legacy-auto-allowed.zip')).rejects.toThrow('Upgrade Core');
  },
);
