// `npm run api` writes the public surface into `api/`. With `--check`, it fails where `api/` is out of date.
// Either way, it fails where the surface is not a superset of each one in `api/released`.

import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Extractor, ExtractorConfig, ExtractorLogLevel } from '@microsoft/api-extractor';
import type { Command } from 'commander';
import { z } from 'zod';
import { defineAction } from '../src/action/index.js';
import { createProgram } from '../src/cli/program/index.js';
import { openApiDocument } from '../src/server/api/openapi.js';
import { commandBreaks } from './api-breaks/commands.js';
import { exportBreaks } from './api-breaks/exports.js';
import { routeBreaks } from './api-breaks/routes.js';

const REPORTS = { 'exports.api.md': exportBreaks, 'cli.txt': commandBreaks, 'openapi.json': routeBreaks };

const { values } = parseArgs({ options: { check: { type: 'boolean' } } });
const { exports }: { exports: Record<string, string> } = JSON.parse(readFileSync('package.json', 'utf8'));

/** One report for all entry points, so that a type which several share is listed once. */
function writeExports(folder: string): void {
  const entry = resolve('dist/all-entries.d.ts');
  const lines = Object.entries(exports)
    .filter(([, file]) => file.endsWith('.js'))
    .map(([path, file]) => {
      const name = `entry${path.replace(/\W+/g, '_')}`;
      return `import * as ${name} from '${file.replace('/dist', '')}'; export { ${name} };`;
    });
  writeFileSync(entry, lines.join('\n'));
  const compilerOptions = { module: 'NodeNext', types: ['node'], strict: true, skipLibCheck: true };
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: entry,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [entry] } },
      apiReport: {
        enabled: true,
        reportFileName: 'exports',
        reportFolder: folder,
        reportTempFolder: folder,
        includeForgottenExports: true,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } },
        extractorMessageReporting: { default: { logLevel: ExtractorLogLevel.None } },
      },
    },
  });
  const { succeeded } = Extractor.invoke(config, { localBuild: true });
  rmSync(entry);
  if (!succeeded) throw new Error('API Extractor failed.');
}

function fail(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

function usageOf(command: Command, parents: string[] = []): string[] {
  const path = [...parents, command.name()];
  const flags = command.options.map(({ flags, envVar }) => `  ${flags}${envVar ? ` (${envVar})` : ''}`);
  return [`${path.join(' ')} ${command.usage()}`, ...flags, ...command.commands.flatMap((sub) => usageOf(sub, path))];
}

const folder = mkdtempSync(join(tmpdir(), 'guarded-api-'));
writeExports(folder);
const example = defineAction({ name: 'example', description: 'Any action', args: z.object({}), policy: 'any' });
const program = createProgram(process, () => async () => undefined);
writeFileSync(join(folder, 'cli.txt'), `${usageOf(program).join('\n')}\n`);
writeFileSync(join(folder, 'openapi.json'), `${JSON.stringify(openApiDocument([example], ''), null, 2)}\n`);

for (const [report, findBreaks] of Object.entries(REPORTS)) {
  const [written, committed] = [join(folder, report), join('api', report)];
  if (!values.check) cpSync(written, committed);
  else if (
    spawnSync('git', ['--no-pager', 'diff', '--no-index', committed, written], { stdio: 'inherit' }).status !== 0
  ) {
    fail(`${committed} is out of date. Run \`npm run api\` and commit.`);
  }
  for (const version of readdirSync('api/released')) {
    const breaks = findBreaks(
      readFileSync(join('api/released', version, report), 'utf8'),
      readFileSync(written, 'utf8'),
    );
    for (const found of breaks) fail(`This breaks users of ${version}: ${found}`);
  }
}
rmSync(folder, { recursive: true });
