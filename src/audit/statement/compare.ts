// Compares the effects in a provider's statement with the runs of a period.

import { MAX_AMOUNT, toDecimal } from '../../policy/decimal.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Json } from '../../protocol/json.js';
import type { RunState } from '../../protocol/state.js';
import type { ArchivedRun } from '../period/report.js';
import type { Effect, StatementOptions } from './read.js';

const IDENTIFIERS = {
  reference: ({ receipt }: RunState) => receipt?.reference,
  operation: ({ operationId }: RunState) => operationId,
  'idempotency-key': ({ claim }: RunState) => claim?.idempotencyKey,
};

export interface CompareOptions extends Pick<StatementOptions, 'amountColumn' | 'currencyColumn'> {
  /** What the reference column holds: the receipt's reference, which is the default, or one of a run's own IDs. */
  by?: keyof typeof IDENTIFIERS;
  /** The actions that this provider carries out. Default: all. */
  actions?: string[];
  /** The fact that holds the amount. Default: `amount`. */
  amountFact?: string;
  /** For a fact in cents beside a statement in dollars: 2. Default: 0, for the same unit. */
  factDecimals?: number;
}

/** Codes are stable; messages may change. */
export interface Discrepancy {
  code:
    | 'EFFECT_WITHOUT_RUN'
    | 'EFFECT_NOT_EXECUTED'
    | 'EFFECT_UNAUTHORISED'
    | 'RUN_WITHOUT_EFFECT'
    | 'DOUBLE'
    | 'AMOUNT_DIFFERS';
  message: string;
  /** Empty for a row that has none. */
  reference: string;
  /** The statement's rows, as a spreadsheet numbers them. */
  rows: number[];
  runIds: string[];
}

export interface Comparison {
  /** How many effects have exactly one authorised run, and agree with it. */
  matched: number;
  discrepancies: Discrepancy[];
  /** The runs whose effect is unknown, and which no row names. They are no discrepancy. */
  unsettledRunIds: string[];
}

/** The little of a run that is kept until the archive ends. */
interface Run extends Pick<ArchivedRun, 'finding' | 'calledInPeriod'> {
  id: string;
  /** `failed` is an executed run whose outcome was reported as failed. */
  ending: RunState['status'] | 'failed';
  amount?: string;
  currency?: string;
}

interface Group {
  reference: string;
  runs: Run[];
  effects: Effect[];
}

const isExecuted = ({ ending }: Run): boolean => ending === 'executed';
const listOf = (names: Set<string>): string => [...names].sort().slice(0, 30).join(', ') || 'none';

export class Comparer {
  readonly #groups = new Map<string, Group>();
  readonly #unsettled = new Set<string>();
  readonly #actions = new Set<string>();
  /** The facts that hold a number, to help with a wrong `amountFact`. */
  readonly #numberFacts = new Set<string>();
  #hasAmounts: boolean | undefined;

  constructor(private readonly options: CompareOptions) {}

  add({ state, request: { facts }, finding, calledInPeriod }: ArchivedRun): void {
    const { by = 'reference', actions, amountFact = 'amount', factDecimals = 0 } = this.options;
    this.#actions.add(state.action);
    if (actions && !actions.includes(state.action)) return;
    if (state.status === 'ambiguous' || state.status === 'dispatching') this.#unsettled.add(state.id);

    const amount = toAmount(facts[amountFact], factDecimals);
    this.#hasAmounts ||= amount !== undefined;
    if (!this.#hasAmounts) {
      for (const [name, value] of Object.entries(facts)) if (typeof value === 'number') this.#numberFacts.add(name);
    }
    const reference = IDENTIFIERS[by](state)?.trim();
    if (!reference) return;
    const ending = state.outcome === 'failed' ? 'failed' : state.status;
    const currency = typeof facts.currency === 'string' ? facts.currency : undefined;
    this.#groupOf(reference).runs.push({ id: state.id, ending, finding, calledInPeriod, amount, currency });
  }

  /** Call it once, after the last run. */
  compare(effects: Effect[]): Comparison {
    this.#refuseWrongNames();
    const inAnyCase = indexByLowerCase(this.#groups.values());
    const nameless: Group[] = [];
    for (const effect of effects) {
      const { reference } = effect;
      if (reference === '') nameless.push({ reference, runs: [], effects: [effect] });
      else
        (
          this.#groups.get(reference) ??
          inAnyCase.get(reference.toLowerCase()) ??
          this.#groupOf(reference)
        ).effects.push(effect);
    }

    let matched = 0;
    const discrepancies: Discrepancy[] = [];
    for (const group of [...this.#groups.values(), ...nameless]) {
      const faults = [...this.#faultsOf(group)];
      const { reference, effects, runs } = group;
      const where = { reference, rows: effects.map(({ row }) => row), runIds: runs.map(({ id }) => id) };
      discrepancies.push(...faults.map((fault) => ({ ...fault, ...where })));
      if (effects.length === 0) continue;
      if (faults.length === 0) matched += 1;
      for (const { id } of runs) this.#unsettled.delete(id);
    }
    return { matched, discrepancies, unsettledRunIds: [...this.#unsettled] };
  }

  #groupOf(reference: string): Group {
    const group = this.#groups.get(reference) ?? { reference, runs: [], effects: [] };
    this.#groups.set(reference, group);
    return group;
  }

  /** A mistyped name would otherwise make a discrepancy of every row. */
  #refuseWrongNames(): void {
    const { actions = [], amountColumn, amountFact = 'amount' } = this.options;
    if (this.#actions.size > 0 && actions.length > 0 && !actions.some((name) => this.#actions.has(name))) {
      const message = `The archive has no run of ${actions.join(' or ')}. Its actions are: ${listOf(this.#actions)}.`;
      throw new GuardedError('UNKNOWN_ACTION', message);
    }
    if (amountColumn && this.#hasAmounts === false) {
      throw new GuardedError(
        'INVALID_REQUEST',
        `No run has a number in the fact ${amountFact}. Name another with --amount-fact, or compare no amounts. The facts with numbers are: ${listOf(this.#numberFacts)}.`,
      );
    }
  }

  *#faultsOf({ reference, runs, effects }: Group): Generator<Pick<Discrepancy, 'code' | 'message'>> {
    const executed = runs.filter(isExecuted);
    if (executed.length > 1) yield { code: 'DOUBLE', message: `${executed.length} executed runs have this reference.` };
    if (effects.length > 1) yield { code: 'DOUBLE', message: `The statement has it ${effects.length} times.` };
    if (effects.length === 0) {
      // A run that was called earlier is in the archive for a later event, and its effect is in an earlier statement.
      if (executed.some(({ calledInPeriod }) => calledInPeriod)) {
        yield { code: 'RUN_WITHOUT_EFFECT', message: 'The run was executed, and the statement lacks it.' };
      }
      return;
    }

    const run = executed[0] ?? runs.at(-1);
    if (!run) {
      const amount = effects[0]?.amount ? ` Its amount is ${effects[0].amount}.` : '';
      yield {
        code: 'EFFECT_WITHOUT_RUN',
        message: (reference ? 'No run has this reference.' : 'The row has no reference.') + amount,
      };
    } else if (!isExecuted(run)) {
      const ending = run.ending === 'failed' ? 'was reported as failed' : `is ${run.ending.replace('_', ' ')}`;
      yield { code: 'EFFECT_NOT_EXECUTED', message: `The statement has it, and the run ${ending}.` };
    } else {
      if (run.finding !== 'authorised') {
        yield { code: 'EFFECT_UNAUTHORISED', message: `The evidence does not show its authority: ${run.finding}.` };
      }
      const other = effects.find((effect) => this.#amountText(effect) !== this.#amountText(run));
      if (other)
        yield {
          code: 'AMOUNT_DIFFERS',
          message: `The statement has ${this.#amountText(other)}, and the run ${this.#amountText(run)}.`,
        };
      else if (this.options.amountColumn && !run.amount)
        yield { code: 'AMOUNT_DIFFERS', message: 'Neither has an amount.' };
    }
  }

  /** As much of the amount and its currency as is compared. */
  #amountText({ amount, currency }: Pick<Effect, 'amount' | 'currency'>): string {
    const { amountColumn, currencyColumn } = this.options;
    const parts = [
      amountColumn && (amount ?? 'no amount'),
      currencyColumn && (currency?.toUpperCase() || 'no currency'),
    ];
    return parts.filter(Boolean).join(' in ');
  }
}

function toAmount(fact: Json | undefined, decimals: number): string | undefined {
  if (typeof fact !== 'number' || Math.abs(fact) > MAX_AMOUNT) return undefined;
  // Moving the exponent is exact, where dividing is not.
  const [mantissa, exponent] = Math.abs(fact).toExponential().split('e');
  return toDecimal(Number(`${mantissa}e${Number(exponent) - decimals}`));
}

/** Some providers print references in capitals. Where two differ only in case, neither is guessed at. */
function indexByLowerCase(groups: Iterable<Group>): Map<string, Group | undefined> {
  const index = new Map<string, Group | undefined>();
  for (const group of groups) {
    const key = group.reference.toLowerCase();
    index.set(key, index.has(key) ? undefined : group);
  }
  return index;
}
