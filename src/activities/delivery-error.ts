import { GuardedError, type GuardedErrorOptions } from '../protocol/errors.js';

const own = new WeakSet<object>();

/** An error of this library's own notifiers, whose message holds no arguments, URL or reply. */
export function deliveryError(
  message: string,
  options: GuardedErrorOptions & { isFinal?: boolean } = {},
): GuardedError {
  const error = new GuardedError(options.isFinal ? 'DELIVERY_REFUSED' : 'DELIVERY_FAILED', message, options);
  own.add(error);
  return error;
}

/** What may be logged of it. A host's own error may quote the arguments that it was given, whatever its code. */
export function causeToLog(error: GuardedError | undefined): string | undefined {
  return error && own.has(error) ? error.message : error?.code;
}
