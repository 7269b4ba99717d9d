import '../adapters/no-telemetry.js';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { it } from 'vitest';
import { prebuilt } from '../../support/prebuilt.js';

const cwd = fileURLToPath(new URL('../../..', import.meta.url));

it.for(['langgraph', 'mastra', 'ai-sdk', 'openai-agents', 'mcp'])(
  'runs the %s example, which checks itself',
  { timeout: 240_000 },
  async (name, { expect, signal }) => {
    const args = [await prebuilt(`examples/${name}/main.ts`)];
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd, signal });
    expect(stdout).toMatch(/refund is executed/);
  },
);
