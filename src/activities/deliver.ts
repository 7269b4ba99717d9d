import { Context } from '@temporalio/activity';
import { type GuardedError, hasCode } from '../protocol/errors.js';
import type { Activities, Delivery } from '../protocol/progress.js';
import { causeToLog, deliveryError } from './delivery-error.js';
import type { Environment, Notifier } from './environment.js';
import { jitter } from './support/delays.js';
import { activityFailure, readable } from './support/failure.js';
import { withinReadTimeout } from './support/read-timeout.js';

const MAX_TURN_MS = 600_000;

export function createDeliver({ notifiers, activitySlots }: Environment): Activities['deliver'] {
  // Deliveries take the same slots as tools. Receivers that hang must leave half of them free, if there are enough.
  const maxInFlight = Math.max(1, Math.floor(activitySlots / 2 / notifiers.length));
  const inFlight = new Map<Notifier, number>();

  const send = async ({ listenerId, transition }: Delivery): Promise<void> => {
    // Retries go on for days, and nobody can act on a request that has expired.
    if (transition.reminder && Date.now() >= Date.parse(transition.state.expiresAt ?? '')) return;
    const notifier = notifiers.find(({ id }) => id === listenerId);
    if (!notifier) throw deliveryError('This worker lacks the notifier. Another may have it.');
    const count = (): number => inFlight.get(notifier) ?? 0;
    if (count() >= maxInFlight) {
      throw deliveryError(`The notifier has ${maxInFlight} deliveries in flight already.`, { retryAfterMs: turnMs() });
    }
    inFlight.set(notifier, count() + 1);
    await withinReadTimeout(async () => notifier.deliver(transition)).finally(() =>
      inFlight.set(notifier, count() - 1),
    );
  };

  return (delivery) =>
    send(readable(delivery)).catch((thrown: unknown) => {
      const error = hasCode(thrown, 'DELIVERY_FAILED', 'DELIVERY_REFUSED') ? (thrown as GuardedError) : undefined;
      const { listenerId, transition } = delivery;
      const fields = { listenerId, runId: transition.state.id, cause: causeToLog(error) };
      Context.current().log.warn('A notification was not delivered', fields);
      const code = error?.code ?? 'DELIVERY_FAILED';
      throw activityFailure(code, { nonRetryable: code === 'DELIVERY_REFUSED', nextRetryDelay: error?.retryAfterMs });
    });
}

/** Grows more slowly than the backoff after a failure, so that a burst to a healthy receiver drains soon. */
function turnMs(): number {
  return jitter(Math.min(Context.current().info.attempt * 1000, MAX_TURN_MS), 0.5);
}
