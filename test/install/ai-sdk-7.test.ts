// The checkout has AI SDK 6, since 7 needs Node 22.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, inject, test } from 'vitest';
import { npmInstall, run } from './global-setup.js';

const { root, tarball } = inject('install');

const AGENT = `
import { generateText } from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import { defineAction } from 'guarded-actions';
import { guardedTool, statusTool, type ToolRuntime } from 'guarded-actions/ai-sdk';
import { startLocalStack } from 'guarded-actions/local';
import { z } from 'zod';

const pay = defineAction({ name: 'pay', description: 'Pay', args: z.object({ id: z.string() }), policy: 'all' });
const stack = await startLocalStack({
  actions: [pay.implement({ execute: async (_args, { authority }) => ({ reference: authority.actingFor }) })],
  policies: [{ id: 'all', version: '1', rule: { type: 'cel', rules: [{ when: 'true', effect: 'allow', reason: 'Always' }] } }],
});
const host = {
  client: stack.client,
  wait: 60_000,
  caller: ({ context }: ToolRuntime<{ tenant: string }>) => ({ agent: { id: 'a' }, authority: { actingFor: context.tenant } }),
};
const tools = { pay: guardedTool(pay, { ...host, operationId: ({ id }) => id }), action_status: statusTool(host) };
const reply: any = {
  content: [{ type: 'tool-call', toolCallId: '1', toolName: 'pay', input: '{"id":"order-1"}' }],
  finishReason: { unified: 'tool-calls' },
  usage: { inputTokens: {}, outputTokens: {} },
  warnings: [],
};
const call = { model: new MockLanguageModelV4({ doGenerate: reply }), tools, prompt: 'Pay.' };
const context = { tenant: 'acme' };
const { staticToolResults } = await generateText({ ...call, toolsContext: { pay: context, action_status: context } });
const answer = staticToolResults[0]?.output;
console.log(answer?.status === 'executed' ? answer.receipt.reference : answer);
await stack.close();

// @ts-expect-error The tools need their context.
export const withoutContext = () => generateText(call);
`;

test('it installs beside AI SDK 7 and an old framework, and its tools take a typed toolsContext', async ({ skip }) => {
  const node = process.env.TEST_OTHER_NODE;
  skip(!node, 'set TEST_OTHER_NODE to Node 22 or later');
  const project = join(root, 'ai-sdk-7');
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  await npmInstall(project, 'ai@7', '@langchain/core@0.3', 'zod@4', tarball);
  writeFileSync(join(project, 'agent.ts'), AGENT);
  const options = '--strict --skipLibCheck --module nodenext --target es2023'.split(' ');
  await run(project, resolve('node_modules/.bin/tsc'), ...options, 'agent.ts');
  expect(await run(project, node, 'agent.js')).toBe('acme\n');
}, 300_000);
