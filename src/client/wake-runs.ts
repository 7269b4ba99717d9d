import type { Client } from '@temporalio/client';
import { toKeyword } from '../protocol/search-attributes.js';
import { type NoticeSignal, SEARCH_ATTRIBUTES } from '../protocol/temporal-names.js';
import { IS_OPEN } from './workflow-status.js';

const PAGE_SIZE = 100;
const PAGE_WAIT_MS = 10_000;

/** Makes held runs look again now. They would do so at their next poll, so a failure here only delays them. */
export async function wakeHeldRuns(
  temporal: Client,
  filter: { action?: string; agent?: string; policy?: string },
): Promise<void> {
  const {
    workflowService,
    options: { namespace },
  } = temporal;
  const conditions = Object.entries({ ...filter, status: 'held' }).flatMap(([field, value]) =>
    value === undefined ? [] : `${SEARCH_ATTRIBUTES[field as keyof typeof SEARCH_ATTRIBUTES]} = '${toKeyword(value)}'`,
  );
  const query = [IS_OPEN, ...conditions].join(' AND ');
  const signalName: NoticeSignal = 'policy';
  const wakePage = async (nextPageToken: Uint8Array | undefined): Promise<Uint8Array | undefined> => {
    const page = await workflowService.listWorkflowExecutions({ namespace, query, pageSize: PAGE_SIZE, nextPageToken });
    const signals = page.executions.map(({ execution }) =>
      workflowService.signalWorkflowExecution({
        namespace,
        workflowExecution: { workflowId: execution?.workflowId },
        signalName,
      }),
    );
    await Promise.allSettled(signals);
    return page.nextPageToken;
  };
  let token: Uint8Array | undefined;
  do {
    token = await temporal.withDeadline(Date.now() + PAGE_WAIT_MS, () => wakePage(token)).catch(() => undefined);
  } while (token?.length);
}
