import { tmpdir } from 'node:os';
import type { LocalStack } from 'guarded-actions/local';
import { coreSettingsOf } from '../../../src/cli/settings/roles.js';
import { guarded, type Invocation } from '../../unit/cli/harness.js';

/** The command against a stack, with a review host's keys. */
export function asReviewer(stack: LocalStack, id: string, command: string | string[], more: Partial<Invocation> = {}) {
  const { secrets, coreUrl, temporalAddress } = stack;
  const env = {
    ...coreSettingsOf('reviewer', coreUrl, secrets.workspace),
    TEMPORAL_ADDRESS: temporalAddress,
    GUARDED_PAYLOAD_KEYS: JSON.stringify(secrets.payloadKeys),
    GUARDED_TRUSTED_KEYS: JSON.stringify(secrets.trustedKeys),
    GUARDED_REVIEW_KEY: secrets.reviewKey,
    GUARDED_REVIEWER: id,
    ...more.env,
  };
  return guarded(command, { cwd: tmpdir(), ...more, env });
}
