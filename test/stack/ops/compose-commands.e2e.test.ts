// The commands of docker-compose.yml without a Docker engine: on this machine's PostgreSQL and Temporal.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Connection } from '@temporalio/client';
import { GuardedClient } from 'guarded-actions';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { startEmbeddedCore } from '../../../src/core-server/embedded.js';
import { findTemporalBinary } from '../../../src/local/temporal-binary.js';
import { DEV_SERVER_CONFIG } from '../../../src/local/temporal-server.js';
import { freePort } from '../../support/free-port.js';
import { Person } from '../../support/person.js';
import { noPostgres, postgresProgram, query, startPostgres } from '../../support/postgres.js';
import { PREBUILT_BIN, PREBUILT_TSCONFIG } from '../../support/prebuilt.js';
import { eventually, request } from '../../support/stack.js';
import { guarded } from '../../unit/cli/harness.js';
import { startIdentityProvider } from '../inbox/identity-provider.js';
import { listen } from './ports.js';

const MARKER = 'zq7-marker-41f0';
const SECRETS = [
  'POSTGRES_PASSWORD',
  'CORE_OWNER_PASSWORD',
  'CORE_SERVER_PASSWORD',
  'CORE_PLATFORM_KEY',
  'SESSION_SECRET',
];
const ENTRYPOINT = JSON.parse(/^ENTRYPOINT (.*)/m.exec(readFileSync('Dockerfile', 'utf8'))[1]);
const run = promisify(execFile);
const { services } = parse(readFileSync('docker-compose.yml', 'utf8'), { merge: true });

function launch([program, ...args]: string[], env: object) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
  const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]).then(
    ([[code], stdout, stderr]) => ({ code, output: stdout + stderr }),
  );
  const stop = () => {
    child.kill();
    return ended;
  };
  onTestFinished(async () => void (await stop()));
  return { ended, stop };
}

/** A PostgreSQL as the image leaves it: with no roles of ours, and asking them for passwords. */
async function startEmptyPostgres() {
  const postgres = await startPostgres({ fsync: 'off' });
  onTestFinished(postgres.close);
  const [{ hba_file }] = await query(postgres.superuserUrl, 'DROP ROLE core_owner, core_server; SHOW hba_file');
  writeFileSync(hba_file, 'host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n');
  await query(postgres.superuserUrl, 'SELECT pg_reload_conf()');
  return postgres;
}

async function startCollector() {
  const exported = { '/v1/metrics': '', '/v1/traces': '' };
  const { url, close } = await listen(
    createServer(async (incoming, outgoing) => {
      const body = await text(incoming);
      exported[incoming.url as string] += body;
      outgoing.end('{}');
    }),
  );
  onTestFinished(close);
  return { url, exported };
}

test('the default profile leads to an approval in the inbox, and its keys refuse another Core', async ({ skip }) => {
  skip(Boolean(noPostgres), noPostgres);
  const dir = await mkdtemp(join(tmpdir(), 'guarded-compose-'));
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  // The mount points, which exist before any command runs.
  for (const path of ['core-keys', 'keys/worker', 'keys/reviewer']) await mkdir(join(dir, path), { recursive: true });
  const [postgres, collector] = await Promise.all([startEmptyPostgres(), startCollector()]);
  const ports = { 5432: postgres.port };
  for (const port of [7233, 8233, 8000, 8080, 9091]) ports[port] = await freePort();
  const inboxUrl = `http://127.0.0.1:${ports[8080]}`;
  const provider = await startIdentityProvider(`${inboxUrl}/auth/callback`);
  onTestFinished(provider.close);

  const secrets = Object.fromEntries(SECRETS.map((name) => [name, randomBytes(32).toString('hex')]));
  const dotEnv = {
    ...secrets,
    GUARDED_OIDC_ISSUER: provider.oidc.issuer,
    GUARDED_OIDC_CLIENT_ID: provider.oidc.clientId,
    GUARDED_OIDC_CLIENT_SECRET: provider.oidc.clientSecret,
    GUARDED_OIDC_ROLES_CLAIM: 'groups',
    GUARDED_OIDC_ALLOWED_ROLES: 'finance',
  };
  const local = (value: string): string =>
    value
      .replace(/^\/(keys|core-keys)/, `${dir}/$1`)
      .replace(/^\/home\/temporal/, dir)
      .replace(/\b(temporal|evidence-db)(?=:\d)|^0\.0\.0\.0$/, '127.0.0.1')
      .replace(/(?<=^|:)(5432|7233|8000|8080|9091)\b/, (port) => ports[port])
      .replace('dist/cli/bin.js', PREBUILT_BIN)
      .replace(/\$\{(\w+)(?::\?[^}]*|:-([^}]*))\}/g, (_, name, fallback) => dotEnv[name] ?? fallback)
      .replaceAll('$$', '$');
  const envOf = ({ environment }) => ({
    PATH: process.env.PATH,
    ...Object.fromEntries(Object.entries<string>(environment).map(([name, value]) => [name, local(value)])),
  });
  const up = (service, env = {}) =>
    launch([...(service.entrypoint ?? ENTRYPOINT), ...service.command].map(local), {
      ...envOf(service),
      ...env,
      TSX_TSCONFIG_PATH: PREBUILT_TSCONFIG,
    });
  const checkOf = ({ healthcheck }) => healthcheck.test.slice(2).map(local);
  const healthy = (service) => eventually(() => run(process.execPath, checkOf(service), { env: envOf(service) }));

  const temporal = (await findTemporalBinary()) as string;
  const temporalPorts = ['--port', `${ports[7233]}`, '--ui-port', `${ports[8233]}`];
  const tuning = DEV_SERVER_CONFIG.flatMap((value) => ['--dynamic-config-value', value]);
  launch([temporal, ...services.temporal.command.map(local), ...temporalPorts, ...tuning], { HOME: dir });
  const [initScript] = services['evidence-db'].volumes.find((mount) => mount.includes('initdb.d')).split(':');
  await run(postgresProgram('psql'), [postgres.superuserUrl, '-X', '-v', 'ON_ERROR_STOP=1', '-f', initScript], {
    env: envOf(services['evidence-db']),
  });
  expect(await up(services.migrate).ended).toEqual({
    code: 0,
    output: expect.stringContaining('Cannot change or delete events'),
  });
  const evidence = up(services.evidence);
  await Promise.all([healthy(services.evidence), eventually(() => run(temporal, checkOf(services.temporal)))]);
  // In this process, which spares loading the program once more for each run of it.
  const setUp = (env = {}) =>
    guarded(services.setup.command.map(local), { cwd: '.', env: { ...envOf(services.setup), ...env } });
  for (const mistake of ['', 'core-keys/platform-key', '-----BEGIN PRIVATE KEY-----']) {
    expect((await setUp({ GUARDED_CORE_PLATFORM_KEY: mistake })).stderr).toContain('the file platform-key');
  }
  expect(await setUp()).toMatchObject({ code: 0 });

  const worker = up(services['worker-1'], {
    NODE_OPTIONS: '--import ./deploy/otel.mjs',
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
  });
  const inbox = up(services.inbox);
  const connection = await Connection.connect({ address: `127.0.0.1:${ports[7233]}` });
  onTestFinished(() => connection.close());
  const payloadKeys = JSON.parse(readFileSync(join(dir, 'keys/service/payload-keys.json'), 'utf8'));
  const client = new GuardedClient({ connection, payloadKeys });
  const started = await client.start('refund', request(250, { chargeId: MARKER }));
  const { status, argsDigest } = await started.wait({ timeout: '90 seconds' });
  expect(status, status === 'pending' ? (await worker.stop()).output : '').toBe('awaiting_review');
  await Promise.all([healthy(services['worker-1']), healthy(services.inbox)]);
  const reviewer = await new Person(inboxUrl).signIn('finance-1');
  const url = `${inboxUrl}/runs/${encodeURIComponent(started.id)}`;
  expect((await reviewer.decide({ url, argsDigest }, 'approve')).location).toBe(url);
  expect((await started.result({ timeout: '90 seconds' })).receipt.reference).toMatch(/^sample_/);

  // A change of profile, or an upgrade that forgets its profile, brings the same key volumes to an empty Core.
  const emptyCore = await startEmbeddedCore({ dir: join(dir, 'empty-core') });
  onTestFinished(emptyCore.close);
  const switched = await setUp({ GUARDED_CORE_URL: emptyCore.url, GUARDED_CORE_PLATFORM_KEY: emptyCore.platformKey });
  expect(switched.stderr).toMatch(/CORE_UNAUTHORIZED: .*would let every operation run again/);
  expect(switched.code).not.toBe(0);
  expect(await setUp()).toMatchObject({ code: 0, stdout: expect.stringContaining('0 new files') });

  const stopped = [...(await Promise.all([worker.stop(), inbox.stop()])), await evidence.stop()];
  expect(stopped.map(({ code }) => code)).toEqual([0, 0, 0]);
  const messages = stopped[0].output
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).message);
  expect(messages).toContain('Worker state changed');
  expect(collector.exported['/v1/metrics']).toContain('guarded.chain_check.duration');
  expect(collector.exported['/v1/traces']).toContain('guarded.dispatch');
  const everything = JSON.stringify([stopped, collector.exported]);
  expect([MARKER, ...Object.values(secrets)].filter((secret) => everything.includes(secret))).toEqual([]);
});
