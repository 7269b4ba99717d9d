// The tests that `npm run mutation` runs against each mutant. The examples alone must kill them, and quickly.
import { defineConfig } from 'vitest/config';

const inFolder = (names: string) => [`test/unit/authority/${names}.test.ts`];
const mocking = inFolder('{call-tool,claim,invoke-tool,registers}');
const neverRun = inFolder('{*.properties,chaos-*}');
const testTimeout = 60_000;

// Loading modules takes longer than the tests do. So the files that mock nothing share a thread, and come first.
export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: '1-shared',
          include: inFolder('*'),
          exclude: [...mocking, ...neverRun],
          isolate: false,
          testTimeout,
        },
      },
      { test: { name: '2-isolated', include: mocking, testTimeout } },
    ],
  },
});
