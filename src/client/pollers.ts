// The workers that poll a task queue. Those of 0.1.0 know of neither limits nor freezes, and must be told apart.

import type { Client } from '@temporalio/client';
import { WORKER_DEPLOYMENT } from '../protocol/temporal-names.js';
import { fromTemporal } from './temporal-errors.js';

const QUEUE_TYPES = { workflow: 1, activity: 2 } as const;
/** A poll lasts up to a minute, and Temporal goes on listing a dead worker for five. */
const MAX_POLL_AGE_MS = 120_000;
const MAX_NAMED_WORKERS = 5;

export interface Queue {
  service: Client['workflowService'];
  namespace: string;
  taskQueue: string;
}

export interface Poller {
  identity: string;
  takes: keyof typeof QUEUE_TYPES;
  /** Since it last began or ended a poll. */
  ageMs: number;
  /** It is `unknown` where the server does not report builds. */
  release: 'current' | '0.1.0' | 'unknown';
}

/** Those that have polled in the last 2 minutes. */
export async function readPollers({ service, namespace, taskQueue: name }: Queue): Promise<Poller[]> {
  const read = async (takes: Poller['takes']): Promise<Poller[]> => {
    const { pollers } = await service
      .describeTaskQueue({ namespace, taskQueue: { name }, taskQueueType: QUEUE_TYPES[takes] })
      .catch((error: unknown) => Promise.reject(fromTemporal(error, namespace)));
    return pollers.map(({ identity, lastAccessTime, deploymentOptions, workerVersionCapabilities }) => ({
      identity: identity ?? '',
      takes,
      ageMs: Date.now() - Number(lastAccessTime?.seconds) * 1000,
      release: releaseOf(deploymentOptions?.buildId || workerVersionCapabilities?.buildId),
    }));
  };
  const pollers = await Promise.all([read('workflow'), read('activity')]);
  return pollers.flat().filter(({ ageMs }) => ageMs < MAX_POLL_AGE_MS);
}

/** 0.1.0 has the SDK's default build ID. */
function releaseOf(buildId: string | null | undefined): Poller['release'] {
  if (!buildId) return 'unknown';
  return buildId.startsWith(`${WORKER_DEPLOYMENT}+`) ? 'current' : '0.1.0';
}

export interface OldWorkers {
  /** `false` when they may as well be current ones. */
  isCertain: boolean;
  message: string;
}

export function oldWorkersAmong(pollers: Poller[], taskQueue: string): OldWorkers | undefined {
  const harm = '0.1.0 ignores freezes, and closes for good a run whose rule has limits.';
  const old = pollers.filter(({ release }) => release === '0.1.0');
  if (old.length > 0) {
    const seconds = Math.max(0, Math.round(Math.min(...old.map(({ ageMs }) => ageMs)) / 1000));
    const found = `Workers of 0.1.0 polled queue ${taskQueue} ${seconds} s ago: ${namesOf(old)}.`;
    const fix = 'Stop or upgrade them. One that has stopped counts for 2 minutes after its last poll.';
    return { isCertain: true, message: `${found} ${harm} ${fix}` };
  }
  const unknown = pollers.filter(({ release }) => release === 'unknown');
  if (unknown.length === 0) return undefined;
  const found = `Temporal does not report the release of these workers of queue ${taskQueue}: ${namesOf(unknown)}.`;
  return { isCertain: false, message: `${found} ${harm} Make sure that none of them runs it.` };
}

function namesOf(pollers: Poller[]): string {
  const names = [...new Set(pollers.map(({ identity }) => identity))].sort();
  const more = names.length - MAX_NAMED_WORKERS;
  return names.slice(0, MAX_NAMED_WORKERS).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
