// One chaos run: the operations under faults, a calm in which runs may end, and the audit.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isFinal, type RunState } from '../../src/protocol/state.js';
import { type AuditedRun, auditRun, type Call } from './audit.js';
import { type Fault, type Operation, plan } from './plan.js';
import { inParallel, until } from './until.js';
import { startWorld, type World } from './world.js';

const MIN_IN_FLIGHT = 12;
const MAX_IN_FLIGHT = 32;
/** Below what two cores can do, so that timeouts come from the faults and not from a queue. */
const START_GAP_MS = 170;
const CALM_MS = 150_000;

export interface ChaosOptions {
  seed: number;
  operations: number;
  /** The control run. */
  withoutClaim?: boolean;
  /** Gives every operation one of these faults, in place of the usual mix. */
  only?: Fault[];
  claimWindowMs?: number;
  onProgress?(done: number): void;
}

export type ChaosResult = Awaited<ReturnType<typeof runChaos>>;
type Ending = Pick<AuditedRun, 'shown'> & { state?: RunState };

/** The folder with the logs and databases stays until `discard` is called. */
export async function runChaos(options: ChaosOptions) {
  const { seed, only, withoutClaim = false, claimWindowMs = 8000, onProgress } = options;
  const startedAtMs = Date.now();
  const operations = plan(seed, options.operations, only);
  const dir = await mkdtemp(join(tmpdir(), 'guarded-chaos-'));
  const owned: Array<{ close(): Promise<unknown> }> = [];
  try {
    const world = await startWorld(dir, { operations, claimWindowMs, withoutClaim }, (thing) => {
      owned.push(thing);
      return thing;
    });
    await storm(world, operations, onProgress);
    await world.injector.stop();
    const endings = await calm(world, operations);
    return {
      runs: await audit(world, operations, endings),
      keys: world.keys,
      hits: world.injector.hits,
      errors: world.callers.errors,
      killedAtMs: world.fleet.killedAtMs,
      crashes: world.fleet.crashes,
      seconds: Math.round((Date.now() - startedAtMs) / 1000),
      dir,
      discard: () => rm(dir, { recursive: true, force: true }),
    };
  } finally {
    for (const thing of owned.toReversed()) await thing.close().catch(() => {});
  }
}

async function storm({ callers, injector }: World, operations: Operation[], onProgress: ChaosOptions['onProgress']) {
  let nextStartMs = 0;
  let done = 0;
  // A short run that put all its operations in flight at once would only test a queue.
  const width = Math.min(MAX_IN_FLIGHT, Math.max(MIN_IN_FLIGHT, Math.ceil(operations.length / 8)));
  await inParallel(operations, width, async (operation) => {
    nextStartMs = Math.max(nextStartMs + START_GAP_MS, Date.now());
    await sleep(Math.max(0, nextStartMs - Date.now()));
    await callers.perform(operation);
    await injector.ended(operation);
    onProgress?.(++done);
  });
}

/** Waits until each run has ended, or is ambiguous with nothing at the provider for `observe` to find. */
async function calm({ callers, provider }: World, operations: Operation[]) {
  const endings = new Map<Operation, Ending>();
  const haveAllSettled = async () => {
    const booked = new Set((await provider.calls()).filter((call) => call.booked).map(({ runId }) => runId));
    const open = operations.filter((operation) => endings.get(operation)?.shown !== 'ended');
    await inParallel(open, 8, async (operation) => {
      const { state, isRunning } = (await callers.askAgain(operation)) ?? {};
      const hasEnded = state && isFinal(state.status) && !isRunning;
      const isUnfindable = state?.status === 'ambiguous' && isRunning && !state.reconciling && !booked.has(state.id);
      endings.set(operation, { state, shown: hasEnded ? 'ended' : isUnfindable ? 'ambiguous' : 'open' });
    });
    return open.every((operation) => endings.get(operation).shown !== 'open');
  };
  // The first pass starts the deleted workflows again, and in a long run would use up much of the calm.
  await haveAllSettled();
  await until(haveAllSettled, CALM_MS, 1000);
  return endings;
}

async function audit(world: World, operations: Operation[], endings: Map<Operation, Ending>) {
  const { admin, provider, callers, keys } = world;
  const chain = await admin.verifyChain();
  if (!chain.valid) throw new Error("Core's chain is invalid, so its evidence proves nothing.");
  const log: Call[] = await provider.calls();
  if (log.some((call) => !operations.some(({ runId }) => runId === call.runId)))
    throw new Error('The provider got a call that belongs to no operation.');

  const runs: Array<AuditedRun & { operation: Operation; state?: RunState; findings: ReturnType<typeof auditRun> }> =
    [];
  await inParallel(operations, 4, async (operation) => {
    const { runId } = operation;
    const { state, shown } = endings.get(operation);
    const calls = log.filter((call) => call.runId === runId);
    const decisionId = calls[0]?.decisionId ?? state?.decisionId;
    const events = decisionId ? (await admin.getEvents(decisionId)).map(({ text }) => JSON.parse(text)) : [];
    const run = { runId, calls, events, told: [...(callers.told.get(runId) ?? [])], shown };
    runs.push({ ...run, operation, state, findings: auditRun(run, keys) });
  });
  return runs;
}
