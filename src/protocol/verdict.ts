/** Who must approve. */
export interface ReviewRequirement {
  /** How many distinct people, from 1 to 10. */
  approvals: number;
  /** The role that each of them must hold. Without it, any reviewer counts. */
  role?: string;
  /** Whether the person in `requestedBy` is barred from approving. */
  excludeRequester: boolean;
  /** Set when an approval that was given in bulk does not count. */
  excludeBulk?: boolean;
}

export const MAX_APPROVALS = 10;
export const MAX_REASON_LENGTH = 1000;

/** What a policy says about one request. `reason` is stored in Core, so it never holds arguments. */
export type Verdict =
  | { effect: 'allow'; reason: string }
  | { effect: 'block'; reason: string }
  | ({ effect: 'review'; reason: string } & ReviewRequirement)
  | { effect: 'external'; reason: string; timeoutMs: number };
