// The worker processes, each behind proxies of its own, and warm spares to replace those that are killed.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { NODE, startChild } from './child.js';
import { type Interceptor, type Send, startProxy } from './proxy.js';

const AFTER_THAW_MS = 10_000;

export interface Victim {
  /** Each gives `false` when the process was already dead or frozen. */
  kill(): Promise<boolean>;
  freeze(ms: number): Promise<boolean>;
}

export interface FleetOptions {
  dir: string;
  workers: number;
  spares: number;
  toCore: Send;
  toProvider: Send;
  /** For `children/worker.ts`. */
  config: { tuning: object; [key: string]: unknown };
  interceptorFor(victim: Victim): Interceptor;
}

/** A freeze inside workflow code trips the SDK's deadlock timer, and Node can die of that. It is one more kill. */
function diedOfFreeze(thawedAtMs: number, logPath: string) {
  const hasJustThawed = Date.now() - thawedAtMs < AFTER_THAW_MS;
  return hasJustThawed && readFileSync(logPath, 'utf8').includes('async hook stack has become corrupted');
}

export class Fleet {
  /** Workers that ended by themselves. */
  crashes = 0;
  /** When each worker was killed, by its identity. */
  readonly killedAtMs = new Map<string, number>();
  #launched = 0;
  #isClosed = false;
  readonly #spares: Array<Promise<() => void>> = [];
  readonly #closers: Array<() => Promise<unknown>> = [];

  constructor(private readonly options: FleetOptions) {}

  async start() {
    const { workers, spares } = this.options;
    this.#spares.push(...Array.from({ length: workers + spares }, () => this.#launch()));
    await Promise.all(this.#spares);
    for (const spare of this.#spares.splice(0, workers)) (await spare)();
  }

  async close() {
    this.#isClosed = true;
    await Promise.all(this.#closers.map((close) => close()));
  }

  /** Gives the function that puts the new worker to work. */
  async #launch(): Promise<() => void> {
    const { dir, toCore, toProvider, config, interceptorFor } = this.options;
    const identity = `worker-${++this.#launched}`;
    let state: 'spare' | 'running' | 'frozen' | 'killed' = 'spare';
    let thawedAtMs = 0;
    const intercept = interceptorFor({
      kill: async () => {
        if (state !== 'running') return false;
        state = 'killed';
        this.killedAtMs.set(identity, Date.now());
        await child.kill();
        return true;
      },
      async freeze(ms) {
        if (state !== 'running') return false;
        state = 'frozen';
        child.signal('SIGSTOP');
        await sleep(ms);
        child.signal('SIGCONT');
        thawedAtMs = Date.now();
        state = 'running';
        return true;
      },
    });
    const proxies = await Promise.all([startProxy(toCore, intercept), startProxy(toProvider, intercept)]);
    this.#closers.push(...proxies.map((proxy) => proxy.close));
    if (this.#isClosed) await Promise.all(proxies.map((proxy) => proxy.close()));
    if (this.#isClosed) return () => {};

    const own = { coreUrl: proxies[0].url, providerUrl: proxies[1].url, tuning: { ...config.tuning, identity } };
    const command = [...NODE, join(dir, 'worker.mjs'), JSON.stringify({ ...config, ...own })];
    const logPath = join(dir, `${identity}.log`);
    const child = startChild(command, logPath);
    this.#closers.push(child.kill);
    void child.exited.then(() => {
      if (this.#isClosed) return;
      if (diedOfFreeze(thawedAtMs, logPath)) this.killedAtMs.set(identity, Date.now());
      else if (state !== 'killed') this.crashes += 1;
      if (state !== 'spare') this.#replace();
    });
    await child.ready();
    return () => {
      state = 'running';
      child.tell('run');
    };
  }

  #replace() {
    const spare = this.#launch();
    // A spare that died has been counted as a crash.
    spare.catch(() => {});
    this.#spares.push(spare);
    this.#spares.shift().then(
      (begin) => begin(),
      () => {},
    );
  }
}
