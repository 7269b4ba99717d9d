import { CancellationScope } from '@temporalio/workflow';
import type { Continuation } from '../protocol/progress.js';
import type { RunRequest } from '../protocol/request.js';
import type { RunState } from '../protocol/state.js';
import { readAmendmentInput, readRunInput } from './input.js';
import { RunDriver } from './run-driver.js';

/** One attempt of one operation. Start it with `GuardedClient`. */
export async function guardedAction(input: RunRequest | Continuation): Promise<RunState> {
  return drive(readRunInput(input));
}

/** Takes in a receipt or an outcome that comes after the run's workflow has closed. It can never call a tool. */
export async function guardedAmendment(input: Continuation): Promise<RunState> {
  return drive(readAmendmentInput(input));
}

function drive(input: Continuation): Promise<RunState> {
  const run = new RunDriver(input);
  // A cancel is a request to close the run. It must not abort anything by itself.
  return CancellationScope.nonCancellable(() => runStages(run));
}

/**
 * After each activity the evidence names the next stage. So a stage that a run does not need is skipped, as is one
 * that it had passed before its workflow was reset or deleted. A wait that settles nothing comes round again.
 */
async function runStages(run: RunDriver): Promise<RunState> {
  do {
    if (run.isAt('recordDecision')) await run.recordDecision();
    if (run.isAt('verifyChain')) await run.verifyChain();

    if (run.isAt('awaitPolicy')) await run.waitForSignal();
    if (run.isAt('awaitReview')) await run.waitForSignal();
    if (run.isAt('readEvidence')) await run.readEvidence();
    if (run.isAt('verifyChain')) await run.verifyChain();

    // One attempt, and an unknown effect fails it with a non-retryable `AMBIGUOUS`.
    if (run.isAt('callTool')) await run.callTool();

    if (run.isAt('observe')) await run.observe();
    if (run.isAt('awaitReconciliation')) await run.waitForSignal();

    // Held: by a freeze, by a full limit, or until a fault is mended.
    if (run.isAt('backOff')) await run.waitForSignal();
  } while (await run.hasMoreToDo());
  return run.finish();
}
