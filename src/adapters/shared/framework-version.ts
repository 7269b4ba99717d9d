// An old framework can fail quietly: Mastra 1.1 ignores a tool that suspends. Peer ranges cannot say so, since npm
// would refuse to install this package beside an old framework that the app uses for something else.

import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { warn } from '../../action/warn.js';

/** The oldest release of each framework on which an agent was seen to call a guarded tool. */
const OLDEST = {
  ai: '6.0.1',
  '@langchain/langgraph': '1.0.0',
  '@mastra/core': '1.20.0',
  '@openai/agents': '0.3.0',
} as const;
type Framework = keyof typeof OLDEST;

const checked = new Set<Framework>();

/** Warns once in a process. */
export function warnIfTooOld(framework: Framework): void {
  if (checked.has(framework)) return;
  checked.add(framework);
  const [installed, oldest] = [installedVersion(framework), OLDEST[framework]];
  if (installed === undefined || installed.localeCompare(oldest, 'en', { numeric: true }) >= 0) return;
  const fix = `Upgrade it: npm install ${framework}@latest`;
  warn(
    'FRAMEWORK_TOO_OLD',
    `The guarded tools need ${framework} ${oldest} or later, and ${installed} is installed. ${fix}`,
  );
}

/** Not every framework exports its manifest. An app that was bundled has none, and may have no `import.meta.url`. */
function installedVersion(framework: Framework): string | undefined {
  const folders = import.meta.url ? createRequire(import.meta.url).resolve.paths(framework) : undefined;
  const manifest = folders?.map((folder) => join(folder, framework, 'package.json')).find((path) => existsSync(path));
  return manifest && JSON.parse(readFileSync(manifest, 'utf8')).version;
}
