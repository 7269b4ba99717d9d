import { type Client, isGrpcServiceError } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { isObject } from '../protocol/json.js';
import type { Continuation } from '../protocol/progress.js';
import type { Caller, RunRequest } from '../protocol/request.js';
import { formatRunId } from '../protocol/run-id.js';
import { fromTemporal } from './temporal-errors.js';

const GRPC_NOT_FOUND = 5;

/** What the host said when it started a workflow of this run. It is read from the history, so it needs no worker. */
export async function readFirstCaller(temporal: Client, runId: string, executionId: string): Promise<Partial<Caller>> {
  const input = await readInput(temporal, runId, executionId);
  const request = input && 'progress' in input ? input.progress.request : input;
  // Access to Temporal is enough to start a workflow with a copy of another run's encrypted input.
  if (!request || formatRunId(request) !== runId) return {};
  const { agent, requestedBy, model, context, metadata } = request;
  return { agent, requestedBy, model, context, metadata };
}

/** `undefined` if the workflow has been deleted, or its input cannot be decrypted. */
async function readInput(
  temporal: Client,
  workflowId: string,
  executionId: string,
): Promise<RunRequest | Continuation | undefined> {
  const { namespace, loadedDataConverter } = temporal.options;
  const page = await temporal.workflowService
    .getWorkflowExecutionHistory({ namespace, execution: { workflowId, runId: executionId }, maximumPageSize: 1 })
    .catch((error: unknown) => {
      if (!isGrpcServiceError(error) || error.code !== GRPC_NOT_FOUND) throw fromTemporal(error, namespace, workflowId);
    });
  let payloads: Payload[] = page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  for (const codec of loadedDataConverter.payloadCodecs) payloads = await codec.decode(payloads);
  const input = payloads[0] && loadedDataConverter.payloadConverter.fromPayload<RunRequest | Continuation>(payloads[0]);
  return isObject(input) ? input : undefined;
}
