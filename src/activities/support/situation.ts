import type { Situation } from '../../authority/next-stage.js';
import { verifyAttestation } from '../../evidence/attestation.js';
import type { RunContext } from './run-context.js';

/** All that `nextStage` needs, from what the activity has read so far. */
export function situationOf(run: RunContext, proposal: Situation['proposal']): Situation {
  const { input, findings, env } = run;
  const nowMs = Date.now();
  const canObserve = run.action?.tool.observe && findings.parsed;
  const lastLookUp = findings.notes?.lastObservation;
  return {
    record: run.log.record,
    nowMs,
    proposal,
    chain: chainVerdictOf(run, nowMs),
    isChainVerdictNew: Boolean(input.hasNewChainVerdict) || findings.chainVerdict !== input.memory.chainVerdict,
    freeze: run.freeze,
    totals: run.totals,
    cancelRequested: Boolean(input.cancelRequested),
    isToolActivityInFlight: Boolean(input.dispatchInFlight),
    wasHeld: input.state.status === 'held',
    deployEndsAtMs: (findings.mismatch?.sinceMs ?? nowMs) + env.timing.deployWindowMs,
    lookUps: canObserve && { lastAtMs: lastLookUp && Date.parse(lastLookUp.at) },
  };
}

function chainVerdictOf({ findings, log, env }: RunContext, nowMs: number): Situation['chain'] {
  if (!findings.chainVerdict || log.record.claim) return undefined;
  const statement = verifyAttestation(findings.chainVerdict, log.record.subject, env.ledger.trust, nowMs)?.statement;
  return statement?.purpose === 'chain' ? { ...statement, ageMs: nowMs - statement.checkedAtMs } : 'untrusted';
}
