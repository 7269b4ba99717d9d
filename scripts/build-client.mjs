// Makes `dist-client`, the package `guarded-actions-client`, from `dist`. It holds the same files under the same paths,
// but only those that its entry points reach, and depends only on what they import.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join, relative } from 'node:path';
import { buildSync } from 'esbuild';

const FOLDER = 'dist-client';
const ENTRY_POINTS = ['.', './action', './langgraph', './mastra', './ai-sdk', './openai-agents', './mcp', './mcp-v2'];
const DESCRIPTION = 'Start and follow guarded actions, without the worker, the servers or the command.';
const README = `# guarded-actions-client

${DESCRIPTION}

Import from it as you would from \`guarded-actions\`, whose documentation applies. Workers need that package.
`;

const main = JSON.parse(readFileSync('package.json', 'utf8'));
const pick = (record, names) => Object.fromEntries(Object.entries(record).filter(([name]) => names.includes(name)));
const entryFiles = ENTRY_POINTS.map((entryPoint) => main.exports[entryPoint]);

const { inputs } = buildSync({
  entryPoints: entryFiles,
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  metafile: true,
  outdir: FOLDER,
  write: false,
}).metafile;
const packages = Object.values(inputs)
  .flatMap(({ imports }) => imports.filter(({ external, path }) => external && !isBuiltin(path)))
  .map(({ path }) => /^(@[^/]+\/)?[^/]+/.exec(path)[0]);

const entryDeclarations = entryFiles.map((file) => file.replace(/\.js$/, '.d.ts'));
const listFiles = ['node_modules/typescript/bin/tsc', '--ignoreConfig', '--listFilesOnly', '--module', 'nodenext'];
const declarations = execFileSync(process.execPath, [...listFiles, ...entryDeclarations], { encoding: 'utf8' })
  .split(/\r?\n/)
  .map((file) => relative('.', file))
  .filter((file) => /^dist[\\/]/.test(file));

const manifest = {
  name: 'guarded-actions-client',
  description: DESCRIPTION,
  ...pick(main, ['version', 'license', 'type', 'sideEffects', 'engines']),
  exports: pick(main.exports, [...ENTRY_POINTS, './package.json']),
  dependencies: pick(main.dependencies, packages),
  peerDependencies: pick(main.peerDependencies, packages),
  peerDependenciesMeta: pick(main.peerDependenciesMeta, packages),
};

rmSync(FOLDER, { recursive: true, force: true });
for (const file of [...Object.keys(inputs), ...declarations, 'LICENSE', 'SECURITY.md'])
  cpSync(file, join(FOLDER, file));
writeFileSync(join(FOLDER, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
writeFileSync(join(FOLDER, 'README.md'), README);
