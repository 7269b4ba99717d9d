import type { Client } from '@temporalio/client';
import type { Alert } from '../protocol/alert.js';
import { ALERT_WORKFLOW } from '../protocol/temporal-names.js';

/** Has the workers of the task queue tell their notifiers. An alert whose ID Temporal still knows is dropped. */
export async function startAlert(temporal: Client, taskQueue: string, alert: Alert): Promise<void> {
  await temporal.workflow
    .start(ALERT_WORKFLOW, {
      workflowId: `guarded-alert/${taskQueue}/${alert.id}`,
      taskQueue,
      args: [alert],
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      workflowIdConflictPolicy: 'USE_EXISTING',
      staticSummary: `Tell the notifiers: ${alert.type}`,
    })
    .catch((error: Error) => {
      if (error.name !== 'WorkflowExecutionAlreadyStartedError') throw error;
    });
}
