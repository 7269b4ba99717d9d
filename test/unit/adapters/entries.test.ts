import { fileURLToPath } from 'node:url';
import { RunContext, setTracingDisabled } from '@openai/agents';
import { build } from 'esbuild';
import { guardedTool } from 'guarded-actions/openai-agents';
import { expect, it } from 'vitest';
import { caller, refund } from '../../support/actions.js';

const PEERS = {
  langgraph: ['@langchain/core', '@langchain/langgraph'],
  mastra: ['@mastra/core'],
  'ai-sdk': ['ai'],
  'openai-agents': ['@openai/agents'],
  mcp: ['@modelcontextprotocol/sdk'],
  'mcp-v2': ['@modelcontextprotocol/server'],
};

it.each(Object.entries(PEERS))('the %s entry imports its own framework, no other and no worker', async (name, own) => {
  const entry = fileURLToPath(new URL(`../../../src/adapters/${name}/index.ts`, import.meta.url));
  const options = { bundle: true, packages: 'external', platform: 'node', format: 'esm', write: false } as const;
  const { metafile } = await build({ ...options, entryPoints: [entry], metafile: true });
  const imports = Object.values(metafile.outputs).flatMap((output) => output.imports.map(({ path }) => `${path}/`));
  const heavy = [...Object.values(PEERS).flat(), '@temporalio/worker', 'libsql'];
  expect(heavy.filter((peer) => imports.some((path) => path.startsWith(`${peer}/`)))).toEqual(own);
});

it('answers "invalid" when an OpenAI model writes arguments that are not JSON', async () => {
  setTracingDisabled(true);
  const tool = guardedTool(refund, { client: { start() {} } as any, caller, operationId: () => 'unused' });
  expect(JSON.parse((await tool.invoke(new RunContext(), '{"amount":')) as string)).toMatchObject({
    status: 'invalid',
  });
});
