import { Context } from '@temporalio/activity';
import type { Notice } from '../../protocol/progress.js';

/** Tells a run only if its workflow is open. */
export function signalRun(runId: string, notice: Notice): Promise<void> {
  return bestEffort(Context.current().client.workflow.getHandle(runId).signal('resolution', notice));
}

export function bestEffort(signalling: Promise<void>): Promise<void> {
  return signalling.catch(() => {
    Context.current().log.warn('Could not signal news of a call. The run will find it in Core or by observing.');
  });
}
