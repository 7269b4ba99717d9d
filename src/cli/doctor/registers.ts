// What stops runs on purpose, and what stops them because a register cannot be counted.

import { readSigningKey } from '../../evidence/keys.js';
import { type KeyRole, readTrust } from '../../evidence/trust.js';
import { Ledger } from '../../ledger/ledger.js';
import { GuardedError, hasCode } from '../../protocol/errors.js';
import { scopeInWords, setterInWords } from '../../protocol/freeze-words.js';
import { clientOf } from '../connect.js';
import { coreOf, signingKeyOf, trustedKeysOf } from '../settings/keys.js';
import { ROLES, type Role } from '../settings/roles.js';
import type { Settings } from '../settings/settings.js';
import type { Checklist, Finding } from './checklist.js';

const HELD_RUNS_READ = 200;
const MEND = 'Mend the failures above.';

export async function checkRegisters(checklist: Checklist, settings: Settings, role: Role): Promise<void> {
  const { signs, readsPayloads } = ROLES[role];
  const runAfter = async (name: string, needs: string[], check: () => Promise<Finding>): Promise<void> => {
    if (needs.every((other) => checklist.hasPassed(other))) await checklist.run(name, MEND, check);
    else checklist.skip([name], `Needs the checks ${needs.join(' and ')} to pass.`);
  };
  if (signs) await runAfter('freezes', ['signing-key', 'claims'], () => checkFreezes(settings, signs));
  if (readsPayloads) await runAfter('registers', ['payload-keys', 'search-attributes'], () => checkHeldRuns(settings));
}

async function checkFreezes(settings: Settings, role: KeyRole): Promise<Finding> {
  const ledger = new Ledger({
    core: await coreOf(settings),
    trust: readTrust(await trustedKeysOf(settings)),
    key: readSigningKey(await signingKeyOf(settings, role), `${role}Key`),
    role,
  });
  try {
    const { freezes } = await ledger.freezes.read();
    if (freezes.length === 0) return { detail: 'None is in force.' };
    const lines = freezes.map(
      (freeze) => `${freeze.id} stops ${scopeInWords(freeze)}. Set by ${setterInWords(freeze)}.`,
    );
    return { detail: [...lines, '`guarded freezes` says why, and how to thaw.'].join('\n'), isWarning: true };
  } catch (error) {
    if (!(error instanceof GuardedError && hasCode(error, 'REGISTER_BROKEN'))) throw error;
    return { detail: 'The freezes cannot be read, so every run is held with REGISTER_BROKEN.', fix: error.message };
  }
}

/** Totals cannot be listed, since a register's name is a hash. A broken one shows in the runs that it holds. */
async function checkHeldRuns(settings: Settings): Promise<Finding> {
  const { runs } = await (await clientOf(settings)).list({ status: 'held', limit: HELD_RUNS_READ });
  const broken = runs.filter(({ code }) => code === 'REGISTER_BROKEN');
  const [first] = broken;
  if (!first) return { detail: 'No held run has met a broken one.' };
  const held = broken.length === 1 ? `Run ${first.id} is` : `${first.id} and ${broken.length - 1} more are`;
  return { detail: `${held} held with REGISTER_BROKEN.`, fix: first.reason ?? 'See `guarded show`.' };
}
