// Starts server.ts as an MCP host would, and calls it with the official client.
import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { startLocalStack } from 'guarded-actions/local';
import type { Answer } from 'guarded-actions/mcp-v2';
import { refund, refundsPolicy } from '../demo/refund.js';

const paid: number[] = [];
const stack = await startLocalStack({
  actions: [refund.implement({ execute: async ({ amount }) => ({ reference: `re_${paid.push(amount)}` }) })],
  policies: [refundsPolicy],
});

/** Each call gets a new server process, since the run is kept in Temporal. */
async function call(name: string, args: Record<string, unknown>): Promise<Answer> {
  const client = new Client({ name: 'example', version: '1' }, { versionNegotiation: { mode: { pin: '2026-07-28' } } });
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: ['--import', 'tsx', fileURLToPath(new URL('server.ts', import.meta.url))],
    env: { TEMPORAL_ADDRESS: stack.temporalAddress, PAYLOAD_KEYS: JSON.stringify(stack.secrets.payloadKeys) },
  });
  try {
    await client.connect(transport);
    const answer = (await client.callTool({ name, arguments: args })).structuredContent as Answer;
    console.log(`${name}: your refund is ${answer.status}.`);
    return answer;
  } finally {
    await client.close();
  }
}

try {
  const answer = await call('refund', { chargeId: 'ch_1', amount: 250 });
  assert.ok(answer.status === 'pending');
  assert.deepEqual(paid, []);

  // The next day, in your review host:
  const { id, argsDigest } = await stack.client.get(answer.runId).status();
  await stack.reviews.approve(id, { reviewer: { id: 'reviewer-1', authenticatedBy: 'sso' }, argsDigest });

  assert.equal((await call('action_status', { runId: answer.runId })).status, 'executed');
  assert.deepEqual(paid, [250]);
} finally {
  await stack.close();
}
