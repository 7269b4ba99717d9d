// See docs/chaos.md, which accounts for the mutants that survive.
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export default {
  testRunner: 'vitest',
  vitest: { configFile: 'test/unit/authority/vitest.config.ts', related: false },
  mutate: [
    'src/authority/{gate,terms,quorum,record,lineage,next-stage}.ts',
    'src/authority/{reviews,register,totals,freeze}.ts',
    'src/evidence/{attestation,trust,read-in-full}.ts',
    'src/ledger/{claim,lineage,total-register}.ts',
    'src/activities/call-tool.ts',
    'src/activities/support/invoke-tool.ts',
  ],
  // A later run tries again only the mutants whose code or test file has changed. `--force` tries them all.
  incremental: true,
  // The sandbox gets only these. That leaves out tsconfig.json, which Stryker reads with an API that TypeScript 7 lacks.
  ignorePatterns: [
    '/*',
    '!/package.json',
    '!/src',
    '!/test',
    '/test/*',
    '!/test/unit',
    '/test/unit/*',
    '!/test/unit/authority',
  ],
  disableTypeChecks: false,
  tempDirName: join(tmpdir(), 'guarded-mutation'),
  concurrency: 1,
  timeoutMS: 60_000,
  reporters: ['clear-text', 'progress-append-only', 'html', 'json'],
  clearTextReporter: { reportTests: false, logTests: false },
  thresholds: { high: 99, low: 98.7, break: 98.7 },
};
