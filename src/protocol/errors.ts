/** Every code that an error or a run's state can carry. Codes are stable; messages may change. */
export const ERROR_CODES = [
  // Configuration and usage
  'INVALID_CONFIG',
  'INVALID_KEY',
  'INVALID_ACTION',
  'USAGE',
  'NOT_CONFIRMED',
  'FILE_UNREADABLE',
  'FILE_EXISTS',
  'DATA_DIR_LOCKED',
  'PORT_IN_USE',
  'DATABASE_UNAVAILABLE',
  'DEPENDENCY_MISSING',
  'WORKFLOW_BUNDLE_MISSING',
  // Requests that never become a decision
  'INVALID_REQUEST',
  'INVALID_JSON',
  'INVALID_STATEMENT',
  'INVALID_ARGUMENTS',
  'INVALID_OPERATION_ID',
  'LIMIT_EXCEEDED',
  'UNKNOWN_ACTION',
  'UNKNOWN_POLICY',
  'INVALID_POLICY',
  'POLICY_VERSION_EXISTS',
  'FACTS_FAILED',
  'OPERATION_CONFLICT',
  'NOT_SUPERSEDABLE',
  'PAYLOAD_UNREADABLE',
  // Temporal
  'TEMPORAL_UNAVAILABLE',
  'TEMPORAL_NOT_INSTALLED',
  'SEARCH_ATTRIBUTES_MISSING',
  'WORKER_UNAVAILABLE',
  'WORKER_OUTDATED',
  'RUN_NOT_FOUND',
  'RUN_INTERRUPTED',
  'FOREIGN_WORKFLOW',
  'WAIT_TIMEOUT',
  // Core, and why a run is held
  'CORE_UNAVAILABLE',
  'CORE_UNAUTHORIZED',
  'CORE_RATE_LIMITED',
  'CORE_REFUSED',
  'CORE_BAD_REPLY',
  'CORE_UNSAFE',
  'CORE_ROLLED_BACK',
  'HISTORY_MISSING',
  'EVIDENCE_INVALID',
  'KEY_NOT_TRUSTED',
  'STATEMENT_UNREADABLE',
  'CLOCK_SKEW',
  'WORKERS_DISAGREE',
  'PREFLIGHT_UNAVAILABLE',
  'FROZEN',
  'REGISTER_BROKEN',
  'INTERNAL_ERROR',
  // How a run that was not executed ended, as thrown by `result()`
  'BLOCKED',
  'REJECTED',
  'EXPIRED',
  'CANCELLED',
  'DECLINED',
  'AMBIGUOUS',
  // Why a run is refused
  'CHAIN_INVALID',
  'POLICY_EVIDENCE_MISSING',
  'POLICY_MISMATCH',
  'POLICY_ROTATED',
  'ARGUMENTS_CHANGED',
  'ACTION_CHANGED',
  'PREFLIGHT_FAILED',
  'CLAIM_REFUSED',
  // Reviews, resolutions and outcomes
  'NOT_WAITING',
  'DIGEST_MISMATCH',
  'ROLE_REQUIRED',
  'REQUESTER_EXCLUDED',
  'ALREADY_VOTED',
  'BULK_EXCLUDED',
  'ALREADY_CLAIMED',
  'ALREADY_ENDED',
  'NOT_AMBIGUOUS',
  'COOLING_OFF',
  'NOT_CLAIMED',
  'REFERENCE_MISMATCH',
  // HTTP
  'UNAUTHENTICATED',
  'SESSION_EXPIRED',
  'FORBIDDEN',
  'NOT_FOUND',
  'RATE_LIMITED',
  'DELIVERY_FAILED',
  'DELIVERY_REFUSED',
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** One field at fault. It names the field and the rule, never the value. */
export interface FieldIssue {
  path: string;
  message: string;
}

export interface GuardedErrorOptions {
  issues?: FieldIssue[];
  retryAfterMs?: number;
  reason?: string;
  correction?: string;
}

const MARKER = Symbol.for('guarded-actions.error');

/** The one error class of this library. Branch on `code`. */
export class GuardedError extends Error {
  override readonly name = 'GuardedError';
  readonly code: ErrorCode;
  /** The fields at fault, when the cause is bad input. */
  readonly issues: FieldIssue[];
  /** Milliseconds after which asking again makes sense, when that is known. */
  readonly retryAfterMs: number | undefined;
  /** Why a run was not executed, as in its state. A provider's may quote arguments, so logging the error leaves it out. */
  declare readonly reason?: string;
  /** The run that a reviewer started in place of this one, with other arguments. */
  declare readonly correction?: string;

  constructor(code: ErrorCode, message: string, options: GuardedErrorOptions = {}) {
    super(message);
    this.code = code;
    this.issues = options.issues ?? [];
    this.retryAfterMs = options.retryAfterMs;
    if (options.correction) this.correction = options.correction;
    Object.defineProperty(this, 'reason', { value: options.reason, writable: true });
    Object.defineProperty(this, MARKER, { value: true });
  }

  // Keeps `instanceof` true across the workflow sandbox and duplicate installs.
  static override [Symbol.hasInstance](value: unknown): value is GuardedError {
    return typeof value === 'object' && value !== null && MARKER in value;
  }
}

export function isErrorCode(value: unknown): value is ErrorCode {
  return ERROR_CODES.includes(value as ErrorCode);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof GuardedError && codes.includes(error.code);
}

/** An error whose message lists the fields at fault. */
export function fieldError(code: ErrorCode, subject: string, issues: FieldIssue[]): GuardedError {
  const fields = issues.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join('; ');
  return new GuardedError(code, `${subject}: ${fields}`, { issues });
}
