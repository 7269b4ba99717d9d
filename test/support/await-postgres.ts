// A test process's PostgreSQL stops just after that process does. This keeps the run from ending before it has.

import { readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

export default function setup() {
  const prefix = `guarded-postgres-${process.pid}-`;
  process.env.TEST_POSTGRES_FOLDER_PREFIX = prefix;
  return async () => {
    const giveUpAtMs = Date.now() + 10_000;
    while (readdirSync(tmpdir()).some((name) => name.startsWith(prefix)) && Date.now() < giveUpAtMs) await sleep(50);
  };
}
