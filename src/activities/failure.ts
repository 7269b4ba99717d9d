// No error leaves an activity as it was thrown, since Temporal logs errors past the codec.

import { ApplicationFailure } from '@temporalio/activity';
import type { ErrorCode } from '../protocol/errors.js';
import { isObject } from '../protocol/json.js';
import type { Step } from '../protocol/progress.js';

/** Its plain fields hold the code alone. The details go through the codec, and are hidden from loggers. */
export function activityFailure(
  code: ErrorCode,
  { details, ...retrying }: { details?: Step; nonRetryable?: boolean; nextRetryDelay?: number } = {},
): ApplicationFailure {
  const error = ApplicationFailure.create({ message: code, type: code, ...retrying, details: details && [details] });
  error.stack = '';
  return Object.defineProperty(error, 'details', { enumerable: false });
}

export function readable<T>(input: T): T {
  if (!isObject(input)) throw activityFailure('PAYLOAD_UNREADABLE');
  return input;
}
