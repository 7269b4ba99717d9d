// Clients from the settings. Keys are read before anything is contacted, so that a wrong setting fails at once.

import { Connection } from '@temporalio/client';
import { failCallsOnceClosed } from '../client/closed-connection.js';
import { GuardedClient } from '../client/guarded-client.js';
import { ReviewClient } from '../client/review-client.js';
import type { CoreClient } from '../core-client/core-client.js';
import { GuardedError } from '../protocol/errors.js';
import type { Context } from './context.js';
import { payloadKeysOf, reviewKeysOf } from './settings/keys.js';
import { Settings } from './settings/settings.js';
import { type TemporalTarget, temporalTargetOf } from './settings/temporal-target.js';

export interface Temporal {
  connection: Connection;
  target: TemporalTarget;
}

interface Needs {
  /** With `false`, Temporal is first contacted by the call that needs it, so the rest works while it is down. */
  needsTemporal?: boolean;
}

export function unreachable({ connection: { address, tls } }: TemporalTarget, error: unknown): GuardedError {
  const cause = error instanceof Error ? error.message : 'unknown error';
  const fix = 'Check that it runs, and TEMPORAL_ADDRESS, TEMPORAL_API_KEY and the TLS settings';
  return new GuardedError(
    'TEMPORAL_UNAVAILABLE',
    `Cannot reach Temporal at ${address} ${tls ? 'with' : 'without'} TLS (${cause}). ${fix}.`,
  );
}

export async function temporalOf(settings: Settings, { needsTemporal = true }: Needs = {}): Promise<Temporal> {
  const { context } = settings;
  const target = await temporalTargetOf(settings);
  try {
    const connection = context.own(Connection.lazy({ ...target.connection, connectTimeout: target.connectTimeoutMs }));
    failCallsOnceClosed(connection);
    if (!needsTemporal) return { connection, target };
    await context.terminal.during(
      `Connecting to Temporal at ${target.connection.address}`,
      connection.ensureConnected(),
    );
    return { connection, target };
  } catch (error) {
    throw unreachable(target, error);
  }
}

export async function clientOf(settings: Settings, needs?: Needs): Promise<GuardedClient> {
  const payloadKeys = await payloadKeysOf(settings);
  const { connection, target } = await temporalOf(settings, needs);
  return new GuardedClient({ connection, payloadKeys, namespace: target.namespace, taskQueue: target.taskQueue });
}

export async function connectAsService(context: Context): Promise<GuardedClient> {
  return clientOf(await Settings.of(context, 'service'));
}

export async function connectAsReviewer(
  context: Context,
  needs?: Needs,
): Promise<{ client: GuardedClient; reviews: ReviewClient; core: CoreClient }> {
  const settings = await Settings.of(context, 'reviewer');
  const keys = await reviewKeysOf(settings);
  const client = await clientOf(settings, needs);
  return { client, reviews: new ReviewClient({ client, ...keys }), core: keys.core };
}
