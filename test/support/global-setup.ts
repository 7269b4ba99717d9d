import { execFileSync } from 'node:child_process';
import { writeLeanTemporal } from './lean-temporal.js';

export default async function setup() {
  execFileSync(process.execPath, ['--import', 'tsx', 'scripts/bundle-workflows.ts'], { stdio: 'inherit' });
  await writeLeanTemporal();
}
