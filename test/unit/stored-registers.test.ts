import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { freezesOf } from '../../src/authority/freeze.js';
import { advance } from '../../src/authority/register.js';
import { bucketsOf, usedAt } from '../../src/authority/totals.js';
import { FREEZES, placeOf } from '../../src/evidence/register-entries.js';
import { readTrust } from '../../src/evidence/trust.js';

test('stored entries of every purpose still add up', () => {
  const { trustedKeys, events } = JSON.parse(
    readFileSync(new URL('../fixtures/evidence/registers.json', import.meta.url), 'utf8'),
  );
  const [total, freezes] = ['total', FREEZES].map((register) =>
    events
      .filter((event) => placeOf(event).register === register)
      .reduce((head, event) => advance(head, event, readTrust(trustedKeys)), { register, number: 0 }),
  );
  expect([total.fault, total.entry.number, usedAt(bucketsOf(total.entry), 0)]).toEqual([undefined, 5, '109.5']);
  expect([freezes.fault, freezesOf(freezes.entry)]).toMatchObject([
    undefined,
    { freezes: [{ source: 'breaker', action: 'refund' }], thawEntry: 3 },
  ]);
});
