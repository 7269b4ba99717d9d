import { oldWorkersAmong, readPollers } from '../../client/pollers.js';
import { fromTemporal } from '../../client/temporal-errors.js';
import { searchAttributesMissing } from '../../protocol/search-attributes.js';
import { type Temporal, temporalOf } from '../connect.js';
import { hasSearchAttributes, queueOf } from '../namespace.js';
import type { Settings } from '../settings/settings.js';
import type { Checklist, Finding } from './checklist.js';

const ACCESS = 'Check TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and that the credentials may use that namespace.';

export async function checkTemporal(checklist: Checklist, settings: Settings): Promise<void> {
  let reached: Temporal | undefined;
  await checklist.run('temporal', ACCESS, async () => {
    const temporal = await temporalOf(settings);
    const { namespace, connection } = temporal.target;
    await temporal.connection.workflowService
      .describeNamespace({ namespace })
      .catch((error: unknown) => Promise.reject(fromTemporal(error, namespace)));
    reached = temporal;
    return { detail: `Namespace ${namespace} at ${connection.address}, ${connection.tls ? 'with' : 'without'} TLS.` };
  });
  const temporal = reached;
  if (!temporal) return checklist.skip(['search-attributes', 'pollers'], 'Needs Temporal.');

  await checklist.run('search-attributes', ACCESS, async () => {
    if (await hasSearchAttributes(temporal)) return { detail: 'Present.' };
    return { detail: searchAttributesMissing(temporal.target.namespace).message, fix: 'Run one of those commands.' };
  });
  await checklist.run('pollers', ACCESS, () => checkPollers(temporal));
}

async function checkPollers(temporal: Temporal): Promise<Finding> {
  const { taskQueue } = temporal.target;
  const pollers = await readPollers(queueOf(temporal));
  const untaken = ['workflow', 'activity'].find((kind) => !pollers.some(({ takes }) => takes === kind));
  if (untaken) {
    return {
      detail: `No worker takes ${untaken} tasks from queue ${taskQueue}.`,
      fix: 'Start `guarded worker` with this namespace and task queue.',
    };
  }
  const workers = [...new Set(pollers.map(({ identity }) => identity))];
  const detail = `Queue ${taskQueue} was polled in the last 2 minutes by ${workers.join(', ')}.`;
  const old = oldWorkersAmong(pollers, taskQueue);
  return old ? { detail: `${detail}\n${old.message}`, isWarning: true } : { detail };
}
