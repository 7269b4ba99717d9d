import type { Trust } from '../../evidence/trust.js';
import { BundleFault } from '../findings.js';
import type { ArchivedEvent, Batch } from './events.js';
import { ARCHIVE_LIMITS } from './format.js';
import { judgeRun, type Problem } from './judge-run.js';
import type { ArchiveAudit, ArchivedRun, ArchiveFinding } from './report.js';
import { Totals } from './totals.js';

const MAX_FINDINGS = 1000;
const MAX_RUNS = 500;

/** Judges the events of an archive as they come, once their integrity has been checked. */
export class Auditor {
  readonly #totals = new Totals();
  readonly #findings: ArchiveFinding[] = [];
  readonly #findingCounts: ArchiveAudit['findingCounts'] = {};
  readonly #runs: ArchivedRun[] = [];
  readonly #calledOperations = new Set<string>();
  readonly #oversized = new Set<string>();

  constructor(
    private readonly trust: Trust,
    private readonly asOfMs: number,
  ) {}

  /** The runs that end in this batch. */
  *read({ decisions, oversized }: Batch): Generator<ArchivedRun> {
    for (const decisionId of oversized.filter((id) => !this.#oversized.has(id))) {
      this.#oversized.add(decisionId);
      this.#report({ code: 'CANNOT_TELL', message: 'The decision has too many events to be judged.', decisionId });
    }
    for (const events of decisions) {
      const run = this.#judge(events);
      if (run) yield run;
    }
  }

  result(): ArchiveAudit {
    return {
      totals: this.#totals.sum(),
      findingCount: Object.values(this.#findingCounts).reduce((total, count) => total + count, 0),
      findingCounts: this.#findingCounts,
      findings: this.#findings,
      runs: this.#runs,
    };
  }

  #judge(events: ArchivedEvent[]): ArchivedRun | undefined {
    const { judged, problems } = judgeRun(events, this.trust, this.asOfMs);
    const run = judged?.run;
    if (run) {
      problems.push(...this.#checkCalledOnce(run));
      this.#totals.addRun(run);
      if (this.#runs.length < MAX_RUNS) this.#runs.push(run);
    } else if (problems.length === 0) this.#totals.addOtherDecision();
    const decisionId = events[0]?.decisionId ?? '';
    for (const problem of problems) this.#report({ ...problem, decisionId, runId: run?.state.id });
    return run;
  }

  /** One run's evidence cannot show a second decision under its name, or a successor to an attempt that had an effect. */
  #checkCalledOnce({ state: { action, operationId, status, claim }, finding }: ArchivedRun): Problem[] {
    if (!claim || status === 'declined' || finding === 'untrusted_claim') return [];
    // Joined, since a slice of the run's ID would keep more in memory.
    const operation = [action, operationId].join(':');
    if (this.#calledOperations.has(operation)) {
      return [{ code: 'CALLED_TWICE', message: 'Another run of the same operation was started too.' }];
    }
    if (this.#calledOperations.add(operation).size <= ARCHIVE_LIMITS.calls) return [];
    const message = `The archive has over ${ARCHIVE_LIMITS.calls} calls. Export shorter periods.`;
    throw new BundleFault('LIMIT_EXCEEDED', message);
  }

  #report(finding: ArchiveFinding): void {
    this.#findingCounts[finding.code] = (this.#findingCounts[finding.code] ?? 0) + 1;
    if (this.#findings.length < MAX_FINDINGS) this.#findings.push(finding);
  }
}
