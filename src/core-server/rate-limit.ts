import { z } from 'zod';
import { sha256 } from '../evidence/hashes.js';

const WINDOW_MS = 60_000;
/** Keys are counted before they are checked. Past this many, the idlest is forgotten, so made-up ones lock nobody out. */
export const MAX_CALLERS = 10_000;

/** Writes per key in any 60 seconds, past which the reply is 429. Decision writes count as ingest, others as admin. */
export interface RateLimits {
  ingestPerMinute: number;
  adminPerMinute: number;
}

const perMinute = z.int().positive();
export const rateLimitsSchema = z.union(
  [z.literal(false), z.object({ ingestPerMinute: perMinute, adminPerMinute: perMinute })],
  { error: 'expected false, or ingestPerMinute and adminPerMinute as positive integers' },
);

/** A sliding window of one minute per caller. */
export class RateLimit {
  /** By a hash of the caller, who chooses its length. The caller that was seen longest ago comes first. */
  readonly #admitted = new Map<string, number[]>();

  constructor(private readonly perMinute: number) {}

  /** Counts a request and returns 0, or returns the seconds until one would be admitted. */
  admit(caller: string, now = performance.now()): number {
    const times = this.#timesOf(sha256(caller), now);
    while ((times[0] ?? now) <= now - WINDOW_MS) times.shift();
    if (times.length >= this.perMinute) return Math.ceil(((times[0] ?? now) + WINDOW_MS - now) / 1000);
    times.push(now);
    return 0;
  }

  /** How many callers it remembers. */
  get size(): number {
    return this.#admitted.size;
  }

  #timesOf(id: string, now: number): number[] {
    // Otherwise each of the callers could leave a whole minute's times behind, for good.
    for (const [idlest, times] of this.#admitted) {
      if ((times.at(-1) ?? now) > now - WINDOW_MS) break;
      this.#admitted.delete(idlest);
    }
    const times = this.#admitted.get(id) ?? [];
    this.#admitted.delete(id);
    this.#admitted.set(id, times);
    if (this.#admitted.size > MAX_CALLERS) this.#admitted.delete(this.#admitted.keys().next().value as string);
    return times;
  }
}
