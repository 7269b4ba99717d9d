// Gathers what the gate compares with the evidence, from the sources themselves.

import { parseArguments, selectFacts } from '../../action/arguments.js';
import type { ImplementedAction } from '../../action/define-action.js';
import type { Situation } from '../../authority/next-stage.js';
import type { PublishedPolicy } from '../../core-client/core-client.js';
import { digestOf } from '../../evidence/hashes.js';
import type { DecisionLog } from '../../ledger/decision-log.js';
import { lineageOf, readEarlierAttempts } from '../../ledger/lineage.js';
import { type Judgement, judge } from '../../policy/evaluate.js';
import { GuardedError, hasCode } from '../../protocol/errors.js';
import type { JsonObject } from '../../protocol/json.js';
import { digestsOf, schemaDigest } from './request-digests.js';
import type { RunContext } from './run-context.js';

/** What this worker would run, with the version of the policy that judged it. */
export interface Reading {
  proposal: Situation['proposal'];
  activePolicy?: PublishedPolicy;
  earlierAttempts?: DecisionLog[];
}

export async function readProposal(run: RunContext, activePolicy: PublishedPolicy | undefined): Promise<Reading> {
  const { action, log, env, runId } = run;
  const { request, args, salt } = run.call;
  if (!action) return { proposal: 'UNKNOWN_ACTION' };
  const facts = await unchangedFacts(run, action);
  if (!facts) return { proposal: 'ACTION_CHANGED' };

  const { verdict, charges } = (activePolicy && evaluate(activePolicy, run, facts)) ?? {};
  const earlierAttempts = await readEarlierAttempts(env.ledger, runId, log.record.request.supersedes);
  const proposal = {
    digests: digestsOf(salt, request, args, facts),
    policy: { id: action.policy, activeDigest: activePolicy?.digest, verdict, charges },
    lineage: lineageOf(earlierAttempts),
  };
  return { proposal, activePolicy, earlierAttempts };
}

/** The facts, unless a deploy has changed what the recorded arguments would mean. */
async function unchangedFacts(run: RunContext, action: ImplementedAction): Promise<JsonObject | undefined> {
  const { request, args } = run.call;
  const recorded = run.log.record.request;
  if (action.version !== recorded.action_version) return undefined;
  try {
    // The result is only compared. What runs is still the value that was parsed first.
    const isSameSchema = schemaDigest(action) === recorded.schema_digest;
    if (!isSameSchema && digestOf(await parseArguments(action, request.args)) !== digestOf(args)) return undefined;
    return selectFacts(action, args, { authority: request.authority, context: request.context ?? {} });
  } catch (error) {
    if (error instanceof GuardedError) return undefined;
    throw error;
  }
}

function evaluate(policy: PublishedPolicy, run: RunContext, facts: JsonObject): Judgement | undefined {
  const { agent, authority, context = {} } = run.call.request;
  try {
    return judge(policy, { facts, agent, authority, context });
  } catch (error) {
    if (hasCode(error, 'INVALID_POLICY')) return undefined;
    throw error;
  }
}
