// The edge between Temporal and a run's I/O, where an error becomes a status or a failure.

import { Context } from '@temporalio/activity';
import { type ErrorCode, GuardedError } from '../protocol/errors.js';
import type { Activities, Failure, Progress, Step } from '../protocol/progress.js';
import { isFinal, type RunState } from '../protocol/state.js';
import { advance } from './advance.js';
import { checkChain } from './authorize.js';
import { createDeliver } from './deliver.js';
import { dispatch } from './dispatch.js';
import type { Environment } from './environment.js';
import { activityFailure, readable } from './failure.js';
import { keepCallResults } from './follow-claim.js';
import { observe } from './observe.js';
import { recordOutcome } from './record-outcome.js';
import { type Conclusion, Session } from './session.js';
import { retry } from './waits.js';

const HEARTBEAT_MS = 2000;

/** These pass, or can be mended, without a change to the request. */
const HOLDING: readonly ErrorCode[] = [
  'CORE_UNAVAILABLE',
  'CORE_UNAUTHORIZED',
  'CORE_RATE_LIMITED',
  'CORE_REFUSED',
  'CORE_BAD_REPLY',
  'CORE_UNSAFE',
  'HISTORY_MISSING',
  'EVIDENCE_INVALID',
  'KEY_NOT_TRUSTED',
  'INTERNAL_ERROR',
];

export function createActivities(env: Environment): Activities {
  const step = (work: (session: Session) => Promise<Conclusion>) => (progress: Progress) =>
    runStep(env, progress, work);
  return {
    advance: step(advance),
    observe: step(observe),
    verifyChain: step(async (session) => {
      await checkChain(session);
      return { next: { do: 'advance' }, state: { status: 'pending' } };
    }),
    async dispatch(progress) {
      const result = await runStep(env, progress, dispatch);
      if (result.state.status === 'ambiguous')
        throw activityFailure('AMBIGUOUS', { details: result, nonRetryable: true });
      return result;
    },
    async recordOutcome(report) {
      let state: RunState | undefined;
      try {
        state = await recordOutcome(env, readable(report));
      } catch (thrown) {
        const error = toGuardedError(thrown);
        if (HOLDING.includes(error.code) && error.code !== 'HISTORY_MISSING') throw activityFailure(error.code);
        return { failure: toFailure(error) };
      }
      if (!state) throw activityFailure('WAIT_TIMEOUT');
      return { state };
    },
    deliver: createDeliver(env),
  };
}

async function runStep(
  env: Environment,
  progress: Progress,
  work: (session: Session) => Promise<Conclusion>,
): Promise<Step> {
  const context = Context.current();
  const session = new Session(env, context.info.workflowExecution?.workflowId ?? '', readable(progress));
  // Only so that a dead worker is noticed before the activity's whole timeout has passed.
  const heartbeats = context.info.isLocal ? undefined : setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    keepCallResults(session);
    env.ledger.assertKeyIsTrusted();
    return session.toStep(await work(session));
  } catch (thrown) {
    return session.toStep(setback(session, toGuardedError(thrown)));
  } finally {
    clearInterval(heartbeats);
  }
}

function setback(session: Session, error: GuardedError): Conclusion {
  const { code, message, retryAfterMs = 0 } = error;
  const before = session.progress.state;
  if (!HOLDING.includes(code) && (!session.hasDecision || !session.progress.request)) {
    return { next: { do: 'fail', failure: toFailure(error) } };
  }
  if (code === 'CORE_RATE_LIMITED') {
    // Back-pressure is no fault: the status stays, and the runs that waited come back spread over a few seconds.
    const status = before.status === 'held' ? 'pending' : before.status;
    return { next: { do: 'wait', ms: Math.ceil(retryAfterMs + Math.random() * 3000) + 1 }, state: { status } };
  }
  Context.current().log.warn('A run is held', { runId: session.runId, code, cause: message });
  const status = before.status === 'ambiguous' || isFinal(before.status) ? before.status : 'held';
  return { next: retry(session), state: { status, code, reason: message } };
}

function toGuardedError(thrown: unknown): GuardedError {
  if (thrown instanceof GuardedError) return thrown;
  const frames =
    thrown instanceof Error ? thrown.stack?.split('\n').filter((line) => /^ {4}at .*:\d+:\d+\)?$/.test(line)) : [];
  Context.current().log.error('Unexpected error', {
    type: thrown instanceof Error ? thrown.name : typeof thrown,
    frames,
  });
  return new GuardedError('INTERNAL_ERROR', "An unexpected error occurred. The worker's log shows where.");
}

function toFailure({ code, message, issues }: GuardedError): Failure {
  return { code, message, issues };
}
