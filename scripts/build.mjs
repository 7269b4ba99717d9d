// Builds `dist`: the compiled sources, the prebuilt workflow bundle and the verifier's page.
import { execSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execSync('tsc -p tsconfig.build.json && tsx scripts/bundle-workflows.ts dist', { stdio: 'inherit' });
execSync('tsx scripts/bundle-verifier.ts dist', { stdio: 'inherit' });
chmodSync('dist/cli/bin.js', 0o755);
