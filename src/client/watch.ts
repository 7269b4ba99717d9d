import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import { isObject } from '../protocol/json.js';
import type { RunState } from '../protocol/state.js';
import { readState } from './snapshot.js';
import { interrupted } from './temporal-errors.js';

const FIRST_GAP_MS = 20;
const MAX_GAP_MS = 1000;
/** The SDK leaves a listener on the abort signal for each request of a long poll, so a wait of days takes new signals. */
const RENEW_POLL_MS = 60_000;

export interface WatchOptions {
  until(state: RunState): boolean;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** How long to leave it to the long poll alone, for a run that has only just been started. */
  headStartMs?: number;
}

/**
 * The first state that satisfies `until`, or the latest one when the time is up. A long poll brings the ending
 * at once; other states are read from the memo, which costs the run no history and the workers nothing.
 */
export async function watch(temporal: Client, runId: string, options: WatchOptions): Promise<RunState> {
  const { until, timeoutMs = Number.POSITIVE_INFINITY, signal, headStartMs = 0 } = options;
  const deadlineMs = Date.now() + timeoutMs;
  let ending: RunState | undefined;
  let poll: { stop: AbortController; renewAtMs: number } | undefined;
  let wake = (): void => {};
  const longPoll = async (): Promise<void> => {
    poll?.stop.abort();
    poll = { stop: new AbortController(), renewAtMs: Date.now() + RENEW_POLL_MS };
    setMaxListeners(0, poll.stop.signal);
    const handle = temporal.workflow.getHandle(runId);
    // A failure is read from the next snapshot, which also knows of a newer workflow.
    const result: unknown = await temporal
      .withAbortSignal(poll.stop.signal, () => handle.result())
      .catch(() => undefined);
    if (isObject(result)) ending = result as unknown as RunState;
    wake();
  };
  const onAbort = (): void => wake();
  signal?.addEventListener('abort', onAbort);

  try {
    for (let gapMs = headStartMs; ; gapMs = Math.min(Math.max(gapMs * 1.6, FIRST_GAP_MS), MAX_GAP_MS)) {
      signal?.throwIfAborted();
      if (gapMs > 0 && !ending) {
        if (!poll || Date.now() >= poll.renewAtMs) void longPoll();
        let timer: NodeJS.Timeout | undefined;
        await new Promise<void>((resolve) => {
          wake = resolve;
          timer = setTimeout(resolve, Math.min(gapMs, Math.max(0, deadlineMs - Date.now())));
        });
        clearTimeout(timer);
      }
      const state = ending && until(ending) ? ending : await readState(temporal, runId);
      ending = undefined;
      if (until(state) && !state.interrupted) return state;
      if (state.interrupted) throw interrupted(runId);
      if (Date.now() >= deadlineMs) return state;
    }
  } finally {
    signal?.removeEventListener('abort', onAbort);
    poll?.stop.abort();
  }
}

const UPTAKE_TIMEOUT_MS = 10_000;

/**
 * After a write to Core, gives the workflow a moment to take it in, so that the caller's next read is not stale.
 * The write stands whatever Temporal does, so this falls back on the state that the evidence gave.
 */
export async function watchBriefly(
  temporal: Client,
  known: RunState,
  until: (state: RunState) => boolean,
): Promise<RunState> {
  const state = await watch(temporal, known.id, { until, timeoutMs: UPTAKE_TIMEOUT_MS }).catch(() => undefined);
  return state && until(state) ? state : known;
}
