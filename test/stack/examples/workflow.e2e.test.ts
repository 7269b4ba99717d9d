import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the example refunds, is blocked, and waits for a review', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'examples/workflow/main.ts']);
  expect(stdout.match(/^order-.*/gm)).toEqual([
    'order-1: refunded as re_ch_40',
    'order-2: blocked by policy',
    'order-3: approved by reviewer-1',
    'order-3: refunded as re_ch_250',
  ]);
});
