import { describe, expect, test } from 'vitest';
import { parseTypedJson } from '../../../src/cli/typed-json.js';
import { guarded, useScratch } from './harness.js';

const scratch = useScratch();
const cwd = scratch.folder({ 'twice.json': '{\n  "amount": 1,\n  "amount": 9000\n}' });
const START = 'start refund order-1 --agent a --acting-for acme';

describe('help', () => {
  const commands = [
    ...'init dev keys setup doctor worker serve mcp codec start list show approve reject resolve cancel'.split(' '),
    ...['resume', 'supersede', 'export', 'verify'],
    ...['check', 'test', 'publish', 'list'].map((name) => `policy ${name}`),
    ...['serve', 'migrate', 'import', 'keys list', 'keys add', 'keys activate'].map((name) => `core ${name}`),
    ...['signing', 'payload', 'webhook', 'token'].map((name) => `keys ${name}`),
  ];

  test.each(commands)('of %s gives its usage and offers --json', async (command) => {
    const { code, stdout } = await guarded(`${command} --help`, { cwd });
    expect(code).toBe(0);
    expect(stdout).toContain(`Usage: guarded ${command}`);
    expect(stdout).toContain('--json');
  });

  test('goes to standard error, with exit code 2, when there is no command', async () => {
    expect(await guarded([], { cwd })).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('Usage') });
  });
});

test.each([
  ['lsit', 'USAGE', 'Did you mean list'],
  ['show', 'USAGE', "missing required argument 'run'"],
  ['list --status done', 'USAGE', 'awaiting_review'],
  ['list --limit 1e2', 'USAGE', 'from 1 to 200'],
  ['list', 'INVALID_CONFIG', 'GUARDED_PAYLOAD_KEYS is not set'],
  ['list --dir nowhere', 'FILE_UNREADABLE', 'no folder nowhere'],
  ['start refund order-1 --args {}', 'USAGE', '--agent'],
  [START, 'USAGE', '--args-file'],
  [`${START} --args {} --args-file x`, 'USAGE', 'cannot be used with'],
  [`${START} --args {} --limit-usd 5,000`, 'USAGE', 'such as 5000'],
  [`${START} --args {amount:1}`, 'INVALID_JSON', '--args:1: not valid JSON'],
  [`${START} --args-file twice.json`, 'INVALID_JSON', 'twice.json:3: the key amount appears twice'],
  [`${START} --args-file .`, 'FILE_UNREADABLE', 'it is a folder'],
  ['approve refund:1', 'USAGE', '--reviewer'],
  ['resolve refund:1 --reviewer r', 'USAGE', '--not-done'],
  ['resolve refund:1 --reviewer r --done re_1 --not-done', 'USAGE', 'cannot be used with'],
  ['resolve refund:1 --reviewer r --done --not-done', 'USAGE', 'cannot be used with'],
  ['resolve refund:1 --reviewer r --done', 'USAGE', 'reference after --done'],
  ['resolve refund:1 --reviewer r --corrects re_1 --not-done', 'USAGE', 'cannot be used with'],
  ['supersede', 'USAGE', 'either a run'],
  ['supersede refund:1 --dry-run', 'USAGE', 'goes with --rotated'],
  ['supersede --rotated refunds --args {}', 'USAGE', 'cannot be used with'],
  ['export dec_1 --disclose', 'USAGE', "the run's ID"],
  ['serve', 'INVALID_CONFIG', 'nothing to serve'],
  ['codec --origin https://ui.example', 'USAGE', 'GUARDED_CODEC_TOKENS'],
  ['setup', 'INVALID_CONFIG', 'GUARDED_CORE_URL'],
  ['dev', 'FILE_UNREADABLE', 'guarded init'],
  ['policy test', 'USAGE', 'no policy file'],
])('`%s` exits with 2 and %s', async (command, code, words) => {
  const [plain, json] = [await guarded(command, { cwd }), await guarded(`${command} --json`, { cwd })];
  expect(plain).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(`^${code}: `) });
  expect(json).toMatchObject({ code: 2, json: { error: { code, message: expect.stringContaining(words) } } });
});

test('an error of `mcp` stays off standard output', async () => {
  expect(await guarded('mcp --json', { cwd })).toMatchObject({ code: 2, stdout: '' });
});

test('a secret in the wrong place is not echoed', async () => {
  const results = await Promise.all([
    guarded('list --api-key=MARKER', { cwd }),
    guarded('list', { cwd, env: { GUARDED_PAYLOAD_KEYS: '[{"key": MARKER}]' } }),
    guarded('list', { cwd, env: { GUARDED_PAYLOAD_KEYS_FILE: '[{"key": "MARKER"}]' } }),
    guarded('list', { cwd, env: { GUARDED_PAYLOAD_KEYS: '[{"id": "a", "key": "MARKER"}]' } }),
  ]);
  for (const { code, stderr } of results) expect([code, stderr]).toEqual([2, expect.not.stringContaining('MARKER')]);
});

describe('typed JSON', () => {
  test.each([
    '{"a": {"id": 1}, "b": [{"id": 2}, {"id": 3}], "id": "id"}',
    '{"text": "{\\"a\\": 12345678901234567890, \\"a\\": 1}"}',
    '[0, -0.0, 250.50, 1e3, 0.1, 1.5E-7, 9007199254740991, 1e23]',
  ])('reads %s', (text) => expect(parseTypedJson(text, 'f')).toEqual(JSON.parse(text)));

  test.each([
    ['{"account": 12345678901234567890}', 'held exactly'],
    ['[100000000000000000000000]', 'held exactly'],
    ['[1e999]', 'held exactly'],
    ['[1e-999]', 'held exactly'],
    ['{"a": 1, "b": {}, "\\u0061": 2}', 'appears twice'],
    [' \n', 'empty'],
  ])('refuses %s', (text, words) => expect(() => parseTypedJson(text, 'f')).toThrow(words));
});
