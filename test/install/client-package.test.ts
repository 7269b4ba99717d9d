// `guarded-actions-client`, in an app that only starts runs. Its worker is another project's, on the whole package.

import { cpSync, lstatSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, expect, inject, test } from 'vitest';
import { npmInstall, run } from './global-setup.js';

const { root, clientTarball, projects } = inject('install');
const app = join(root, 'client-app');

const bytesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' }).reduce(
    (sum, path) => sum + lstatSync(join(folder, path)).size,
    0,
  );

beforeAll(async () => {
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{ "type": "module" }');
  await npmInstall(app, clientTarball);
});

test('it installs under a fifth of the whole package', () => {
  expect(bytesIn(join(app, 'node_modules'))).toBeLessThan(bytesIn(join(projects.tarball, 'node_modules')) / 5);
});

test('an app type-checks against it, and starts a run that a worker of the whole package executes', async () => {
  const contract = `{ name: 'pay', description: 'Pay', args: z.object({ id: z.string() }), policy: 'all' }`;
  writeFileSync(
    join(app, 'start.ts'),
    `import { Connection } from '@temporalio/client';
    import { defineAction, GuardedClient } from 'guarded-actions-client';
    import { z } from 'zod';
    const pay = defineAction(${contract});
    const { address, payloadKeys } = JSON.parse(process.argv[2] ?? '');
    const connection = await Connection.connect({ address });
    const request = { operationId: '1', agent: { id: 'a' }, authority: { actingFor: 'acme' } };
    const client = new GuardedClient({ connection, payloadKeys });
    const run = await client.start(pay, { ...request, args: { id: 'order-1' } });
    console.log((await run.result()).receipt.reference);
    await connection.close();
    // @ts-expect-error The ID is text.
    export const mistaken = () => client.start(pay, { ...request, args: { id: 1 } });`,
  );
  const options = '--strict --skipLibCheck --types node --module nodenext --target es2023'.split(' ');
  await run(app, resolve('node_modules/.bin/tsc'), ...options, 'start.ts');
  writeFileSync(
    join(projects.tarball, 'host.mjs'),
    `import { execFile } from 'node:child_process';
    import { promisify } from 'node:util';
    import { defineAction } from 'guarded-actions';
    import { startLocalStack } from 'guarded-actions/local';
    import { z } from 'zod';
    const actions = [defineAction(${contract}).implement({ execute: async ({ id }) => ({ reference: 'paid-' + id }) })];
    const rule = { type: 'cel', rules: [{ when: 'true', effect: 'allow' }] };
    const stack = await startLocalStack({ actions, policies: [{ id: 'all', version: '1', rule }] });
    const site = JSON.stringify({ address: stack.temporalAddress, payloadKeys: stack.secrets.payloadKeys });
    const started = promisify(execFile)(process.execPath, [${JSON.stringify(join(app, 'start.js'))}, site]);
    process.stdout.write((await started.finally(() => stack.close())).stdout);`,
  );
  expect(await run(projects.tarball, process.execPath, 'host.mjs')).toBe('paid-order-1\n');
});

test.each([
  ['ai@4.3.19', [expect.stringMatching(/^FRAMEWORK_TOO_OLD .* ai 6\.0\.1 or later, and 4\.3\.19 is installed/)]],
  ['ai@6', []],
])('beside %s, two tools give the warnings %j', async (framework, warnings) => {
  const project = join(root, `client-${framework}`);
  cpSync(app, project, { recursive: true });
  await npmInstall(project, framework, '--force');
  writeFileSync(
    join(project, 'tools.js'),
    `import { Connection } from '@temporalio/client';
    import { GuardedClient, generatePayloadKey } from 'guarded-actions-client';
    import { statusTool } from 'guarded-actions-client/ai-sdk';
    const warnings = [];
    process.on('warning', ({ code, message }) => warnings.push(code + ' ' + message));
    process.on('exit', () => console.log(JSON.stringify(warnings)));
    const host = { client: new GuardedClient({ connection: Connection.lazy(), payloadKeys: [generatePayloadKey()] }), caller() {} };
    statusTool(host);
    statusTool(host);`,
  );
  expect(JSON.parse(await run(project, process.execPath, 'tools.js'))).toEqual(warnings);
});
