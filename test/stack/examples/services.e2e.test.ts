import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test, vi } from 'vitest';
import { prebuilt } from '../../support/prebuilt.js';

// Three whole stacks start at once, which is slow on a small machine.
vi.setConfig({ testTimeout: 240_000 });

/** Each example checks itself, and exits with an error if a check fails. */
async function run(example: string, signal: AbortSignal, ...flags: string[]) {
  const args = [...flags, await prebuilt(`examples/${example}/main.ts`)];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { signal });
  return stdout + stderr;
}

test.concurrent('the Stripe example', async ({ signal }) => {
  // It forks its stand-in for Stripe, which is TypeScript.
  const printed = await run('stripe', signal, '--import', 'tsx');
  expect(printed).toContain('Six charges were refunded, each once');
  expect(printed).toMatch(/\[WARN\] callTool of \S+ failed: AMBIGUOUS\n/);
});

test.concurrent('the Python client', async ({ signal, skip }) => {
  skip(spawnSync('python3', ['--version']).status !== 0, 'python3 is not installed');
  expect(await run('python-client', signal)).toContain('The tool ran twice: for 25 and for 250');
});

test.concurrent('the external policy', async ({ signal }) => {
  expect(await run('external-policy', signal)).toContain('Paid the verified payee, and the new one after a review');
});
