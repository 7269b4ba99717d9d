// Notices that Core has lost events, as after a restore from a backup. See `protocol/witness.ts`.

import { timeOf } from '../authority/record.js';
import type { CoreClient } from '../core-client/core-client.js';
import type { VerifiedEvent } from '../evidence/event.js';
import { GuardedError } from '../protocol/errors.js';
import { applyUpdate, type Witness, type WitnessState, type WitnessUpdate } from '../protocol/witness.js';
import { shareNext } from './share-next.js';

/** Where all the workers of a workspace keep their witnesses. */
export interface WitnessStore {
  read(): Promise<WitnessState>;
  write(update: WitnessUpdate): Promise<void>;
}

/** How far a worker's own witness, and its knowledge of the others', may lag. */
export const SYNC_INTERVAL_MS = 2000;
const MAX_RETRY_MS = 30_000;

export class RollbackGuard {
  /** What the store said last. */
  #shared: WitnessState;
  #readAtMs = Number.NEGATIVE_INFINITY;
  /** The newest event that this worker has found in Core together with every witness before it. */
  #own: Witness | undefined;
  /** The store's witnesses that `#own` stands for. */
  #covered = new Set<string>();
  #loss: WitnessState['loss'];
  /** Not looked for yet. A claim has its own place, or the first event after a restore would hide the last call before it. */
  #newest: { claim?: Witness; event?: Witness } = {};
  #timer: NodeJS.Timeout | undefined;
  #syncing: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    private readonly core: CoreClient,
    private readonly store: WitnessStore,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#shared = { workspaceId: core.workspaceId, epochMs: 0, witnesses: [] };
  }

  /** Takes note of an event that Core has stored. */
  see(event: VerifiedEvent): void {
    const seen = { decisionId: event.decisionId, eventId: event.id, atMs: timeOf(event) };
    // An event from before the last recovery may be one that the recovery has dealt with.
    if (seen.atMs <= this.#shared.epochMs || seen.atMs < (this.#own?.atMs ?? 0)) return;
    if (seen.eventId === this.#own?.eventId) return;
    const kind = event.type === 'tool_requested' ? 'claim' : 'event';
    if (seen.atMs >= (this.#newest[kind]?.atMs ?? 0)) this.#newest[kind] = seen;
    this.#syncIn(SYNC_INTERVAL_MS);
  }

  /** Throws `CORE_ROLLED_BACK` while a loss is known. It does not ask Core. */
  async assertNoKnownLoss(): Promise<void> {
    if (this.#loss || this.#readAtMs < 0) await this.#readStoreIfStale();
    if (this.#loss) throw rolledBack();
  }

  /** Before a claim or a close. Concurrent runs share one reading of Core, which begins after they asked. */
  readonly assertNothingLost: () => Promise<void> = shareNext(() => this.#check(['claim']));

  /** As `assertNothingLost`, and it looks for the newest event of any kind too. */
  readonly assertNewestIsKept: () => Promise<void> = shareNext(() => this.#check(['claim', 'event']));

  /** For an event that is no witness and has gone. Returns only if a recovery has dealt with its loss. */
  async assertLossIsRecovered(eventAtMs: number): Promise<void> {
    await this.#readStore();
    if (eventAtMs <= this.#shared.epochMs) return;
    if (!this.#loss) await assertChainIsValid(this.core);
    await this.#latch(eventAtMs);
    throw rolledBack();
  }

  /** Hands the last witness on, so that the next worker begins where this one stopped. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#syncing;
    if (this.#timer) await this.#sync().catch(this.onError);
  }

  async #check(kinds: Array<'claim' | 'event'>): Promise<void> {
    await this.#readStoreIfStale();
    if (this.#loss) throw rolledBack();
    const { epochMs, witnesses } = this.#shared;
    const others = witnesses.filter(({ eventId }) => !this.#covered.has(eventId));
    // All of these were stored before the reading begins, so if Core has them all, the newest stands for the rest.
    const expected = [this.#own, ...others, ...kinds.map((kind) => this.#newest[kind])].filter((one) => !!one);
    const missing = await findLost(this.core, expected);
    if (missing) await this.#readStore();
    // An admin has recovered meanwhile, which voids what was looked for.
    if (this.#shared.epochMs !== epochMs) return this.#check(kinds);
    if (missing) await this.#latch(missing.atMs);
    if (this.#loss) throw rolledBack();

    for (const found of expected) if (found.atMs >= (this.#own?.atMs ?? 0)) this.#own = found;
    for (const { eventId } of others) this.#covered.add(eventId);
    for (const kind of kinds) if (expected.includes(this.#newest[kind] as Witness)) this.#newest[kind] = undefined;
  }

  async #latch(eventAtMs: number): Promise<void> {
    this.#loss ??= { noticedAtMs: Date.now(), eventAtMs };
    await this.#writeStore().catch(() => this.#syncIn(SYNC_INTERVAL_MS));
  }

  #syncIn(delayMs: number): void {
    if (this.#timer || this.#isClosed) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#syncing = this.#sync().catch((error: unknown) => {
        this.onError(error);
        this.#syncIn(Math.min(delayMs * 2, MAX_RETRY_MS));
      });
    }, delayMs).unref();
  }

  async #sync(): Promise<void> {
    // What was confirmed before Core went away is worth handing on, and so is a loss.
    const failure = await this.assertNewestIsKept().catch((error: unknown) => error);
    await this.#writeStore();
    if (failure && !this.#loss) throw failure;
  }

  async #writeStore(): Promise<void> {
    const { workspaceId, epochMs, witnesses, loss } = this.#shared;
    const [own, replaces] = [this.#own, [...this.#covered]];
    const isShared = !own || (witnesses.some(({ eventId }) => eventId === own.eventId) && witnesses.length === 1);
    if (loss || (isShared && !this.#loss)) return;
    const update = { workspaceId, epochMs, witnesses: own ? [own] : [], replaces, loss: this.#loss };
    await this.store.write(update);
    this.#shared = applyUpdate(this.#shared, update);
    if (own && this.#shared.epochMs === epochMs) this.#covered.add(own.eventId);
  }

  async #readStoreIfStale(): Promise<void> {
    if (Date.now() - this.#readAtMs >= SYNC_INTERVAL_MS) await this.#readStore();
  }

  readonly #readStore: () => Promise<void> = shareNext(async () => {
    const readAtMs = Date.now();
    const stored = await this.store.read();
    const { epochMs } = this.#shared;
    if (stored.epochMs > epochMs) {
      this.#own = undefined;
      this.#loss = undefined;
      const { claim, event } = this.#newest;
      const ofThisEpoch = (seen?: Witness): Witness | undefined =>
        seen && seen.atMs > stored.epochMs ? seen : undefined;
      this.#newest = { claim: ofThisEpoch(claim), event: ofThisEpoch(event) };
    }
    // An earlier epoch means that someone has deleted the workflow. What this worker knows is written there again.
    this.#shared = stored.epochMs < epochMs ? { ...stored, epochMs, witnesses: [], loss: undefined } : stored;
    this.#loss ??= this.#shared.loss;
    if (this.#loss && !this.#shared.loss) this.#syncIn(SYNC_INTERVAL_MS);
    const storedIds = this.#shared.witnesses.map(({ eventId }) => eventId);
    this.#covered = new Set(storedIds.filter((eventId) => this.#covered.has(eventId)));
    this.#readAtMs = readAtMs;
  });
}

/**
 * The oldest of the events that Core no longer has, although its chain is valid. With an invalid chain it throws:
 * that is a damaged store, which stops every run by itself, and is mended by putting the events back.
 */
export async function findLost(core: CoreClient, expected: readonly Witness[]): Promise<Witness | undefined> {
  if (!(await findMissing(core, expected))) return undefined;
  await assertChainIsValid(core);
  return findMissing(core, expected);
}

async function assertChainIsValid(core: CoreClient): Promise<void> {
  if ((await core.verifyChain()).valid) return;
  throw new GuardedError(
    'HISTORY_MISSING',
    'Core lacks an event that it had, and its chain is invalid. Put the event back.',
  );
}

async function findMissing(core: CoreClient, expected: readonly Witness[]): Promise<Witness | undefined> {
  const decisionIds = [...new Set(expected.map(({ decisionId }) => decisionId))];
  const missing = await Promise.all(
    decisionIds.map(async (id) => {
      const own = expected.filter(({ decisionId }) => decisionId === id);
      const gone = await core.findMissingEvents(
        id,
        own.map(({ eventId }) => eventId),
      );
      return own.filter(({ eventId }) => gone.includes(eventId));
    }),
  );
  return missing.flat().sort((left, right) => left.atMs - right.atMs)[0];
}

function rolledBack(): GuardedError {
  const fix = 'No tool is called until an admin has run `guarded core recover`';
  return new GuardedError('CORE_ROLLED_BACK', `Core has lost events, as after a restore from a backup. ${fix}.`);
}
