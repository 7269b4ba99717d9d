// Why a freeze that is in force may still stop nothing.

import { GuardedError } from '../protocol/errors.js';
import type { FreezeScope } from '../protocol/freeze.js';
import type { GuardedClient } from './guarded-client.js';
import { oldWorkersAmong, readPollers } from './pollers.js';
import { queryOf, readPage } from './visibility.js';

const WAIT_MS = 5000;

/** A freeze needs no Temporal, so Temporal's failure is one more warning. */
export async function freezeWarnings(client: GuardedClient, { action, agentId }: FreezeScope): Promise<string[]> {
  const { temporal, taskQueue } = client;
  const queue = { service: temporal.workflowService, namespace: temporal.options.namespace, taskQueue };
  const checks = await temporal.withDeadline(Date.now() + WAIT_MS, () =>
    Promise.allSettled([
      warnOfScope(client, { action, agentId }),
      readPollers(queue).then((pollers) => oldWorkersAmong(pollers, taskQueue)?.message),
    ]),
  );
  const warnings = checks.map((check) => {
    if (check.status === 'fulfilled') return check.value;
    if (!(check.reason instanceof GuardedError)) throw check.reason;
    return `The freeze is in force, but Temporal could not be asked (${check.reason.code}). So its names and the workers' releases are unchecked, and no alert may have been sent.`;
  });
  return [...new Set(warnings)].filter((warning) => warning !== undefined);
}

async function warnOfScope({ temporal }: GuardedClient, { action, agentId }: FreezeScope): Promise<string | undefined> {
  const isKnown = async (scope: FreezeScope): Promise<boolean> =>
    (await readPage(temporal, { query: queryOf(scope), pageSize: 1 })).executions.length > 0;
  if ((!action && !agentId) || (await isKnown({ action, agentId }))) return undefined;

  const [hasAction, hasAgent] =
    action && agentId ? await Promise.all([isKnown({ action }), isKnown({ agentId })]) : [!action, !agentId];
  const unknown = [!hasAction && `the action ${action}`, !hasAgent && `the agent ${agentId}`].filter(Boolean);
  const names = unknown.join(' or ') || `both the action ${action} and the agent ${agentId}`;
  return `No run that Temporal keeps has ${names}. Names must match exactly: if one is mistyped, this freeze stops nothing.`;
}
