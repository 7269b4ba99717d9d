import { toMilliseconds } from '../../action/duration.js';
import type { GuardedClient } from '../../client/guarded-client.js';
import type { Run } from '../../client/run.js';
import { GuardedError, hasCode } from '../../protocol/errors.js';
import type { JsonObject } from '../../protocol/json.js';
import { type CallerFlags, callerOf } from '../caller.js';
import { connectAsService } from '../connect.js';
import type { Context } from '../context.js';
import { EXIT, type ExitCode, exitCodeOfRun } from '../exit-codes.js';
import { readText } from '../files.js';
import { printRun } from '../print-run.js';
import { parseTypedJson } from '../typed-json.js';

export interface RequestFlags {
  args?: string;
  argsFile?: string;
  wait?: string;
  detach?: boolean;
}

const DEFAULT_WAIT = '30 seconds';

export async function start(
  context: Context,
  action: string,
  operationId: string,
  flags: RequestFlags & CallerFlags & { context?: string },
): Promise<ExitCode> {
  const args = await argumentsOf(context, flags);
  if (args === undefined) throw new GuardedError('USAGE', 'Give the arguments as JSON, with --args or --args-file.');
  const hostFacts =
    flags.context === undefined ? undefined : (parseTypedJson(flags.context, '--context') as JsonObject);
  const options = { ...callerOf(flags), context: hostFacts, operationId, args };
  const client = await connectAsService(context);
  return startAndFollow(context, client, () => client.start(action, options), flags);
}

export async function resume(context: Context, runId: string, flags: RequestFlags): Promise<ExitCode> {
  const client = await connectAsService(context);
  return startAndFollow(context, client, () => client.resume(runId), flags);
}

export async function argumentsOf(context: Context, { args, argsFile }: RequestFlags): Promise<unknown> {
  if (argsFile !== undefined) return parseTypedJson(await readText(context, argsFile), argsFile);
  return args === undefined ? undefined : parseTypedJson(args, '--args');
}

export async function startAndFollow(
  context: Context,
  client: GuardedClient,
  begin: () => Promise<Run>,
  { wait, detach }: RequestFlags,
): Promise<ExitCode> {
  // Before the start, since wrong usage must mean that nothing was done.
  const timeout = toMilliseconds(wait ?? DEFAULT_WAIT, { field: '--wait', code: 'USAGE' });
  const run = await begin();
  if (!detach) {
    const waiting = wait === undefined ? run.wait({ timeout }) : run.result({ timeout });
    await context.terminal.during(`Waiting for run ${run.id}`, waiting).catch((error: unknown) => {
      // How a run stands is in its state. So is a failed request, which `status` throws again.
      if (!(error instanceof GuardedError) || hasCode(error, 'TEMPORAL_UNAVAILABLE')) throw error;
    });
  }
  const state = await run.status();
  await printRun(context, client, state);
  return detach ? EXIT.ok : exitCodeOfRun(state);
}
