import { canonicalize } from './canonical-json.js';
import { fromHex, sha256 } from './primitives.js';

export { sha256 };

/** SHA-256 of a value's canonical JSON: Core's commitment to it. */
export function digestOf(value: unknown): string {
  return sha256(canonicalize(value));
}

/** A digest that cannot be guessed from a small set of likely values. */
export function saltedDigest(salt: string, value: unknown): string {
  return digestOf({ salt, value });
}

export function chainHash(previousChainHash: string, contentHash: string): string {
  return sha256(fromHex(previousChainHash + contentHash));
}

export function policyDigest(policy: {
  workspace_id: string;
  policy_id: string;
  version: string;
  rule: unknown;
}): string {
  const { workspace_id, policy_id, version, rule } = policy;
  return digestOf({ workspace_id, policy_id, version, rule });
}
