import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { ErrorCode, GuardedError } from '../../protocol/errors.js';
import { statusOf as apiStatusOf } from '../api/problem.js';

/** The codes that only people meet. */
const STATUSES: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  SESSION_EXPIRED: 401,
  ROLE_REQUIRED: 403,
  REQUESTER_EXCLUDED: 403,
  UNKNOWN_ACTION: 404,
  NOT_WAITING: 409,
  DIGEST_MISMATCH: 409,
  ALREADY_VOTED: 409,
  ALREADY_ENDED: 409,
  POLICY_ROTATED: 409,
  BLOCKED: 422,
  NOT_AMBIGUOUS: 409,
  COOLING_OFF: 409,
  REGISTER_BROKEN: 409,
  FACTS_FAILED: 422,
  WORKER_UNAVAILABLE: 503,
  CORE_UNAVAILABLE: 503,
  CORE_RATE_LIMITED: 503,
};

export function statusOf(error: GuardedError): ContentfulStatusCode {
  return STATUSES[error.code] ?? (apiStatusOf(error) as ContentfulStatusCode);
}
