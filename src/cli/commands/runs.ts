import { toMilliseconds } from '../../action/duration.js';
import { type TimelineEntry, timelineOf } from '../../authority/timeline.js';
import { nextSteps } from '../../client/next-steps.js';
import { readTrust } from '../../evidence/trust.js';
import { GuardedError } from '../../protocol/errors.js';
import { clientOf, connectAsService } from '../connect.js';
import type { Context } from '../context.js';
import { nextLines } from '../next-text.js';
import { printRun, tryToReadOperation } from '../print-run.js';
import { attemptLines, detailsLines, stateLines } from '../run-text.js';
import { coreOf, trustedKeysOf } from '../settings/keys.js';
import { Settings } from '../settings/settings.js';
import { table } from '../terminal.js';

/** Shows what it can: the state needs only Temporal, the arguments a worker, and the timeline Core. */
export async function show(context: Context, runId: string): Promise<void> {
  const { terminal } = context;
  const settings = await Settings.of(context, 'reviewer');
  const client = await clientOf(settings);
  const run = client.get(runId);
  const known = await run.status();
  const missing: Array<{ part: string; code: string; message: string }> = [];
  const attempt = <T>(part: string, work: Promise<T>): Promise<T | undefined> =>
    terminal.during(`Reading the ${part}`, work).catch((error: unknown) => {
      // Evidence that does not verify is a finding, not a gap.
      if (!(error instanceof GuardedError) || error.code === 'EVIDENCE_INVALID') throw error;
      missing.push({ part, code: error.code, message: error.message });
      return undefined;
    });
  const [details, timeline] = await Promise.all([
    attempt('arguments', run.details()),
    attempt('timeline', readTimeline(settings, known.decisionId)),
  ]);

  const { state = known, request, description, args } = details ?? {};
  const events = table((timeline ?? []).map(({ at, attested, summary }) => [at, attested ? 'attested' : '', summary]));
  const operation = await tryToReadOperation(context, client, state);
  const argumentsShownOf = args === undefined ? undefined : runId;
  terminal.result({ state, operation, description, request, args, timeline, missing }, [
    ...(details ? detailsLines(details, operation) : stateLines(state, operation)),
    ...attemptLines(operation),
    ...(events.length > 0 ? ['', 'Timeline', ...events.map((line) => `  ${line}`)] : []),
    ...missing.flatMap(({ part, code, message }) => ['', `No ${part}. ${code}: ${message}`]),
    ...nextLines(operation ? nextSteps(operation, state) : [], { context, client, argumentsShownOf }),
  ]);
}

async function readTimeline(settings: Settings, decisionId: string | undefined): Promise<TimelineEntry[]> {
  if (!decisionId) return [];
  const core = await coreOf(settings);
  return timelineOf(await core.getEvents(decisionId), readTrust(await trustedKeysOf(settings)));
}

export async function cancel(context: Context, runId: string, flags: { wait: string }): Promise<void> {
  const timeout = toMilliseconds(flags.wait, { field: '--wait', code: 'USAGE' });
  const client = await connectAsService(context);
  const state = await context.terminal.during(`Closing run ${runId}`, client.get(runId).cancel({ timeout }));
  await printRun(context, client, state);
}
