// Where the model's own text is at hand, a decimal that parsing would round is refused too.

import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { RunContext } from '@openai/agents';
import * as onSdk1 from 'guarded-actions/mcp';
import * as onSdk2 from 'guarded-actions/mcp-v2';
import { guardedTool as agentsTool } from 'guarded-actions/openai-agents';
import { generateServiceToken } from 'guarded-actions/server';
import { expect, onTestFinished, test, vi } from 'vitest';
import { markInexactArgumentsInLines } from '../../../src/adapters/mcp/inexact-numbers.js';
import { caller, refund } from '../../support/actions.js';

const client: any = { start: vi.fn(), temporal: { withAbortSignal: (_signal, work) => work() } };
const operationId = () => 'order-1';
const NUMBERS = ['1234567890123456789', '20.000000000000000001', '1e400'];
const argsWith = (amount: string) => `{"chargeId":"é","amount":${amount}}`;
const rpc = (amount: string, id = 1) =>
  `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"refund","arguments":${argsWith(amount)}}}`;
const invalid = {
  status: 'invalid',
  issues: [{ path: 'amount', message: expect.stringContaining('send it as text') }],
};

const ADAPTERS = [
  { entry: 'mcp', ...onSdk1 },
  { entry: 'mcp-v2', ...onSdk2 },
];

test.for(ADAPTERS)('$entry over HTTP names the field, alone and in a batch', async (adapter) => {
  const { createMcpHandler, guardedTool } = adapter;
  const { token, sha256 } = generateServiceToken();
  const tokens = [{ id: 'a', sha256, agent: caller.agent, authority: caller.authority, actions: ['refund'] }];
  const handler = createMcpHandler({ client, tools: [guardedTool(refund, { operationId })], tokens });
  const accept = 'application/json, text/event-stream';
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', accept };
  const post = async (body: string) =>
    (await handler.fetch(new Request('http://localhost/', { method: 'POST', headers, body }))).json();
  const refused = { result: { structuredContent: invalid } };
  for (const amount of NUMBERS) expect(await post(rpc(amount))).toMatchObject(refused);
  expect(await post(`[${NUMBERS.map(rpc)}]`)).toMatchObject(NUMBERS.map(() => refused));
  expect(await post('{"id":')).toMatchObject({ error: { code: -32700 } });
  expect(client.start).not.toHaveBeenCalled();
});

async function serveOnStreams({ serveMcpStdio, guardedTool }) {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const streams = [
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(stdin as any),
    vi.spyOn(process, 'stdout', 'get').mockReturnValue(stdout as any),
  ];
  onTestFinished(() => streams.forEach((stream) => void stream.mockRestore()));
  return { stdin, stdout, ...(await serveMcpStdio({ client, caller, tools: [guardedTool(refund, { operationId })] })) };
}

test.for(ADAPTERS)('$entry over stdio names the field, and closes when its input ends', async (adapter) => {
  const { stdin, stdout, closed } = await serveOnStreams(adapter);
  for (const amount of NUMBERS) {
    stdin.write(`${rpc(amount)}\n`);
    expect(JSON.parse((await once(stdout, 'data'))[0])).toMatchObject({ result: { structuredContent: invalid } });
  }
  stdin.end();
  await closed;
});

test.for(ADAPTERS)('$entry lets go of an input that is still open when it is closed', async (adapter) => {
  const { stdin, close, closed } = await serveOnStreams(adapter);
  expect(stdin.isPaused()).toBe(false);
  await Promise.all([close(), closed]);
  expect(stdin.isPaused()).toBe(true);
});

test("MCP's stdin is marked line by line, wherever its chunks end, and only in arguments", async () => {
  const others = `not JSON\n{"params":{"_meta":{"at":${NUMBERS[1]}}}}\n${rpc('20.5')}\n`;
  const bytes = Buffer.from(`${rpc(NUMBERS[1])}\r\n${others}`);
  for (const chunks of [[bytes], [...bytes].map((byte) => Buffer.of(byte))]) {
    expect(await text(Readable.from(chunks).pipe(markInexactArgumentsInLines()))).toBe(`${rpc('1e999')}\r\n${others}`);
  }
});

test.for(NUMBERS)('an OpenAI Agents tool refuses %s', async (amount) => {
  const tool = agentsTool(refund, { client, caller, operationId });
  expect(await tool.invoke(new RunContext(), argsWith(amount))).toMatchObject(invalid);
  expect(client.start).not.toHaveBeenCalled();
});
