// The first fence: one workflow per run ID, which a second start joins.

import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import type { WorkflowIdReusePolicy } from '@temporalio/common';
import { GuardedError, hasCode } from '../protocol/errors.js';
import type { RunMemo } from '../protocol/progress.js';
import type { RunRequest } from '../protocol/request.js';
import { formatRunId } from '../protocol/run-id.js';
import { searchAttributesOf } from '../protocol/search-attributes.js';
import { initialState } from '../protocol/state.js';
import { RUN_WORKFLOW } from '../protocol/temporal-names.js';
import { readFirstCaller } from './first-caller.js';
import { readSnapshot } from './snapshot.js';
import { fromTemporal } from './temporal-errors.js';

const MAX_ROUNDS = 20;
const AMENDMENT_PAUSE_MS = 500;

export interface Start {
  request: RunRequest;
  fingerprints: string[];
  taskQueue: string;
  policyId: string | undefined;
}

/** Whether a workflow was started, as opposed to joined. */
export async function startOrJoin(temporal: Client, start: Start): Promise<boolean> {
  const runId = formatRunId(start.request);
  let reuse: WorkflowIdReusePolicy = 'REJECT_DUPLICATE';
  let { request } = start;
  for (let round = 0; round < MAX_ROUNDS; round += 1) {
    if (await tryStart(temporal, runId, { ...start, request }, reuse)) return true;
    const existing = await readSnapshot(temporal, runId).catch((error: unknown) => {
      // Deleted between the two calls.
      if (!hasCode(error, 'RUN_NOT_FOUND')) throw error;
    });
    if (!existing) continue;
    const { fingerprints, isFailedRequest, isAmendment, state } = existing;
    if (fingerprints && !isFailedRequest && !fingerprints.some((known) => start.fingerprints.includes(known))) {
      const fix = 'Use another operationId for another effect, or `supersedes` to correct this one';
      throw new GuardedError(
        'OPERATION_CONFLICT',
        `Run ${runId} exists with other arguments, agent or authority. ${fix}.`,
      );
    }
    if (fingerprints && !state.interrupted) return false;
    // With nothing to compare, or nothing running, a new workflow compares the request with the evidence.
    if (reuse === 'ALLOW_DUPLICATE' && !fingerprints && !isAmendment) break;
    if (reuse === 'ALLOW_DUPLICATE' && isAmendment) await sleep(AMENDMENT_PAUSE_MS);
    if (fingerprints && !isFailedRequest) {
      // As when joining, the first start's context and requester hold. The decision is bound to them.
      const first = await readFirstCaller(temporal, runId, existing.originalExecutionId ?? existing.executionId);
      request = { ...request, ...first, earlierDecisionId: state.decisionId };
    }
    reuse = 'ALLOW_DUPLICATE';
  }
  throw new GuardedError(
    'WAIT_TIMEOUT',
    `Run ${runId} is open, and its request cannot be compared yet. Start it again later.`,
  );
}

async function tryStart(temporal: Client, runId: string, start: Start, reuse: WorkflowIdReusePolicy): Promise<boolean> {
  const { request, fingerprints, taskQueue, policyId } = start;
  const attributes = { action: request.action, status: 'pending', agent: request.agent.id, policy: policyId };
  try {
    await temporal.workflow.start(RUN_WORKFLOW, {
      workflowId: runId,
      taskQueue,
      args: [request],
      // Not USE_EXISTING, which drops a differing input without a word.
      workflowIdConflictPolicy: 'FAIL',
      workflowIdReusePolicy: reuse,
      memo: { fingerprints, run: { state: initialState(runId, request), sequence: 0 } } satisfies RunMemo,
      typedSearchAttributes: searchAttributesOf(attributes),
      staticSummary: `Guarded action \`${request.action}\`${request.attempt > 1 ? `, attempt ${request.attempt}` : ''}`,
    });
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw fromTemporal(error, temporal.options.namespace, runId);
  }
}
