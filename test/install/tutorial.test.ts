import { readFileSync } from 'node:fs';
import { expect, inject, test } from 'vitest';
import { useScratch } from '../unit/cli/harness.js';

const scratch = useScratch();
const page = readFileSync('docs/tutorial.md', 'utf8');
const blocksOf = (language: string) =>
  [...page.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms'))].map(([, code]) => code);

test("the tutorial's files and commands print what it says, and make three refunds", async ({ skip }) => {
  skip(process.platform !== 'linux', "the reviewer's terminal comes from Linux's `script`");
  const cwd = scratch.folder({ 'actions.mts': blocksOf('ts')[0], 'policies/refunds.yaml': blocksOf('yaml')[0] });
  const env = {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) => /^npm_config_(registry|cache)$|^NODE_EXTRA|_proxy$/i.test(name)),
    ),
    TSX_TSCONFIG_PATH: undefined,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  };
  const shell = (command: string) =>
    scratch.node(['-c', command.includes('approve') ? 'echo y | script -qec "$0" /dev/null' : 'eval "$0"', command], {
      cwd,
      env,
      program: 'sh',
    });
  // A comment under a command is part of what it prints.
  const commands = blocksOf('sh').join('');
  const [[, install], [, dev], ...steps] = commands.matchAll(/^([^#\n].*)(?:\n# (.+))?$/gm);

  const installed = shell(install.replace('git+file:///path/to/guarded-actions', inject('install').tarball));
  expect(await installed.exited).toMatchObject({ code: 0 });
  const stack = shell(dev);
  await stack.prints(/Press Ctrl-C/);
  let printed = '';
  for (const [, command, expected] of steps) {
    const { stdout, stderr } = await shell(command.replace('FREEZE_ID', /frz_\w+/.exec(printed)?.[0] ?? '')).exited;
    expect(stdout, `${command}\n${stderr}`).toContain(expected);
    printed += stdout;
  }
  const { stdout } = await stack.ctrlC();
  expect(stdout.match(/(?<=Refunding \$)\d+/g)).toEqual(['40', '300', '20']);
});
