// Installs the working tree as users do, outside the checkout: from `npm pack`, and from a git URL.

import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

export const run = async (cwd: string, program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { cwd })).stdout;

export const npmInstall = (cwd: string, ...packages: string[]) =>
  run(cwd, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);

export default async function setup({ provide }) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'guarded-install-')));
  const copy = join(root, 'copy');
  const listed = await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const path of listed.split('\0').filter(existsSync)) cpSync(path, join(copy, path));
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '.');
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.test', '-c', 'commit.gpgsign=false'];
  await run(copy, 'git', ...author, 'commit', '-qm', 'The working tree');
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const pack = async (folder: string) =>
    join(
      root,
      (await run(copy, 'npm', 'pack', folder, '--silent', '--pack-destination', root)).trim().split('\n').at(-1),
    );
  const tarball = await pack('.');
  await run(copy, process.execPath, 'scripts/build-client.mjs');
  const clientTarball = await pack('./dist-client');

  const install = async (name: string, source: string) => {
    const project = join(root, name);
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{}');
    await npmInstall(project, source);
    return project;
  };
  const [fromTarball, fromGit] = await Promise.all([install('tarball', tarball), install('git', `git+file://${copy}`)]);
  provide('install', { root, tarball, clientTarball, projects: { tarball: fromTarball, git: fromGit } });
  return () => rm(root, { recursive: true });
}
