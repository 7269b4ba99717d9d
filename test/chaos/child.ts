import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';

// A frozen process cannot notice that its parent has gone, and Temporal does not look. So each program leads a
// process group with a watchdog in it, which kills that group when the pipe from the parent closes.
const WITH_WATCHDOG = '(read _ <&3; kill -9 -$$) >/dev/null 2>&1 & exec "$@" 3<&-';

/** A large young generation trades memory for processor time. */
export const NODE = [process.execPath, '--min-semi-space-size=32', '--max-semi-space-size=32'];

export type Child = ReturnType<typeof startChild>;

export function startChild(command: string[], logPath: string) {
  const log = openSync(logPath, 'a');
  const child = spawn('/bin/sh', ['-c', WITH_WATCHDOG, 'sh', ...command], {
    detached: true,
    stdio: ['pipe', 'pipe', log, 'pipe'],
  });
  closeSync(log);
  // Writing to a process that has just been killed is no error here.
  child.stdin.on('error', () => {});
  const exited = once(child, 'exit').then(([code]) => {
    child.stdio[3].destroy();
    return code as number | null;
  });
  const said = once(child.stdout, 'data').then(([text]) => String(text).trim());
  return {
    exited,
    /** What it printed first. */
    ready: () => Promise.race([said, exited.then(() => Promise.reject(new Error(`A process died: see ${logPath}`)))]),
    tell: (line: string) => void child.stdin.write(`${line}\n`),
    signal: (name: NodeJS.Signals) => child.kill(name),
    kill() {
      child.kill('SIGKILL');
      return exited;
    },
  };
}

/** Below the range that systems hand out by themselves, so that nothing takes it while its server restarts. */
export async function stablePort(): Promise<number> {
  for (let tries = 0; tries < 50; tries += 1) {
    const server = createServer().listen(12_000 + Math.floor(Math.random() * 18_000), '127.0.0.1');
    if (!(await once(server, 'listening').catch(() => undefined))) continue;
    const { port } = server.address() as AddressInfo;
    await once(server.close(), 'close');
    return port;
  }
  throw new Error('Found no free port.');
}
