import { Context } from '@temporalio/activity';
import { GuardedError, hasCode } from '../protocol/errors.js';
import type { Activities, Delivery } from '../protocol/progress.js';
import type { Environment, Notifier } from './environment.js';
import { activityFailure, readable } from './failure.js';
import { withinReadTimeout } from './read-timeout.js';

export function createDeliver({ notifiers, activitySlots }: Environment): Activities['deliver'] {
  // Deliveries take the same slots as tools. Receivers that hang must leave half of them free.
  const maxInFlight = Math.max(1, Math.floor(activitySlots / 2 / notifiers.length));
  const inFlight = new Map<Notifier, number>();

  const send = async ({ listenerId, transition }: Delivery): Promise<void> => {
    const notifier = notifiers.find(({ id }) => id === listenerId);
    if (!notifier) throw new GuardedError('DELIVERY_FAILED', 'This worker lacks the notifier. Another may have it.');
    const count = (): number => inFlight.get(notifier) ?? 0;
    if (count() >= maxInFlight) {
      throw new GuardedError('DELIVERY_FAILED', `The notifier has ${maxInFlight} deliveries in flight already.`);
    }
    inFlight.set(notifier, count() + 1);
    await withinReadTimeout(async () => notifier.deliver(transition)).finally(() =>
      inFlight.set(notifier, count() - 1),
    );
  };

  return (delivery) =>
    send(readable(delivery)).catch((thrown: unknown) => {
      // A host's own error may quote the arguments that it was given.
      const error = hasCode(thrown, 'DELIVERY_FAILED', 'DELIVERY_REFUSED') ? (thrown as GuardedError) : undefined;
      const { listenerId, transition } = delivery;
      const fields = { listenerId, runId: transition.state.id, cause: error?.message };
      Context.current().log.warn('A notification was not delivered', fields);
      const code = error?.code ?? 'DELIVERY_FAILED';
      throw activityFailure(code, { nonRetryable: code === 'DELIVERY_REFUSED', nextRetryDelay: error?.retryAfterMs });
    });
}
