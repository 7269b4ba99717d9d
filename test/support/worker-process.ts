import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { LocalStack } from 'guarded-actions/local';
import type { WorkerTuning } from 'guarded-actions/worker';
import { prebuilt, SHORT_LIVED } from './prebuilt.js';
import { clientsOn } from './stack.js';

export interface WorkerProcessOptions extends Omit<WorkerTuning, 'onTransition' | 'notifiers'> {
  /** Default: a new one. */
  taskQueue?: string;
  /** Default: the stack's Core. Give a proxy's URL to act at a chosen request. */
  coreUrl?: string;
  toolTimeout?: number;
  /** How far the process's clock is ahead. */
  clockOffsetMs?: number;
  /** Default true. */
  observe?: boolean;
}

export type WorkerProcess = Awaited<ReturnType<typeof startWorkerProcess>>;

/** A worker for `refund` and `payout` in a process of its own, with clients for its task queue. `kill()` it at the end. */
export async function startWorkerProcess(
  { stack, provider }: { stack: LocalStack; provider: { url: string } },
  { coreUrl = stack.coreUrl, observe = true, ...options }: WorkerProcessOptions = {},
) {
  const { payloadKeys, executionKey, trustedKeys, workspace } = stack.secrets;
  const clients = clientsOn(stack, options.taskQueue);
  const child = fork(await prebuilt('test/support/worker-process-main.ts'), {
    execArgv: SHORT_LIVED,
    env: { ...process.env, TEMPORAL_DEBUG: undefined },
  });
  const exited = once(child, 'exit').then(([code]) => code as number | null);
  const nextMessage = async () => {
    const first = await Promise.race([once(child, 'message'), exited]);
    if (!Array.isArray(first)) throw new Error(`The worker process exited with ${first} before it was ready.`);
  };
  const end = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };

  await nextMessage();
  const { workerApiKey: apiKey, workspaceId, publicKey } = workspace;
  child.send({
    ...options,
    address: stack.temporalAddress,
    taskQueue: clients.taskQueue,
    providerUrl: provider.url,
    core: { url: coreUrl, apiKey, workspaceId, publicKeys: [publicKey] },
    payloadKeys,
    executionKey,
    trustedKeys,
    observe,
  });
  await nextMessage();
  return {
    ...clients,
    /** Resolves once the process is gone. It is harmless on one that has exited. */
    kill: () => end('SIGKILL'),
    /** Resolves with the exit code. */
    terminate: () => end('SIGTERM'),
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT'),
  };
}
