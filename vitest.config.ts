import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig, type TestUserConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(`./src/${path}`, import.meta.url));

const alias = [
  { find: /^guarded-actions$/, replacement: source('index.ts') },
  { find: /^guarded-actions\/evidence$/, replacement: source('audit/index.ts') },
  {
    find: /^guarded-actions\/(workflow|langgraph|mastra|ai-sdk|openai-agents|mcp)$/,
    replacement: source('adapters/$1/index.ts'),
  },
  { find: /^guarded-actions\/(.+)$/, replacement: source('$1/index.ts') },
];

// Loading and warming the SDK takes longer than most files' tests, so files share processes unless they change a global.
const CHANGES_A_GLOBAL =
  /\bvi\.(mock|doMock|stub|useFakeTimers|setSystemTime)|Runtime\.install|installJsonLogs|\bsetGlobal/;
const isolated = ['test/unit', 'test/stack']
  .flatMap((dir) => readdirSync(new URL(dir, import.meta.url), { recursive: true }).map((file) => `${dir}/${file}`))
  .filter((file) => file.endsWith('.test.ts'))
  .filter((file) => CHANGES_A_GLOBAL.test(readFileSync(new URL(file, import.meta.url), 'utf8')));

const shared = { isolate: false, exclude: isolated };
const globalSetup = ['test/support/global-setup.ts'];

// A project that extended the root would inherit its `maxWorkers`, and ignore `--maxWorkers`.
const project = (test: TestUserConfig) => ({
  resolve: { alias },
  test: {
    // Node and Temporal's Go server spend less of their short lives collecting garbage.
    execArgv: ['--min-semi-space-size=16', '--max-semi-space-size=64'],
    // TEMPORAL_DEBUG runs workflows in the test's own thread, which spares each worker half a second of loading.
    // Workers in processes of their own keep their threads.
    env: { GOGC: '400', TEMPORAL_DEBUG: 'true' },
    experimental: { fsModuleCache: true, fsModuleCachePath: '.guarded/vitest' },
    testTimeout: 120_000,
    hookTimeout: 120_000,
    ...test,
  },
});

export default defineConfig({
  test: {
    // Most tests wait on servers and timers, so more files than cores can run at once.
    maxWorkers: 3,
    globalSetup: ['test/support/prebuild-command.ts'],
    projects: [
      project({ name: 'unit', include: ['test/unit/**/*.test.ts'], ...shared }),
      project({ name: 'stack', include: ['test/stack/**/*.test.ts'], ...shared, globalSetup }),
      project({ name: 'isolated', include: isolated, globalSetup }),
      // These install, build and start whole applications, several at once.
      project({
        name: 'install',
        include: ['test/install/*.test.ts'],
        globalSetup: ['test/install/global-setup.ts'],
        testTimeout: 300_000,
        hookTimeout: 300_000,
      }),
    ],
  },
});
