import { GuardedError, hasCode } from '../../protocol/errors.js';
import { connectAsService } from '../connect.js';
import type { Context } from '../context.js';
import { EXIT, type ExitCode } from '../exit-codes.js';
import { chooseRotated, findRotated, previewLines, type RotatedFilters } from '../rotated-runs.js';
import { table } from '../terminal.js';
import { argumentsOf, type RequestFlags, startAndFollow } from './start.js';

interface SupersedeFlags extends RequestFlags, RotatedFilters {
  requestedBy?: string;
  rotated?: string;
  dryRun?: boolean;
  yes?: boolean;
}

export async function supersede(context: Context, runId: string | undefined, flags: SupersedeFlags): Promise<ExitCode> {
  if (flags.rotated !== undefined && runId === undefined) return supersedeRotated(context, flags.rotated, flags);
  if (flags.rotated !== undefined || runId === undefined)
    throw new GuardedError('USAGE', 'Give either a run, or --rotated with a policy.');
  if (flags.dryRun)
    throw new GuardedError('USAGE', '--dry-run goes with --rotated. To look at one run, use `guarded show`.');
  if (flags.action || flags.agent || flags.exceptAgent || flags.policyVersion)
    throw new GuardedError('USAGE', '--action, --agent, --except-agent and --policy-version go with --rotated.');

  const args = await argumentsOf(context, flags);
  const client = await connectAsService(context);
  const requestedBy = flags.requestedBy === undefined ? undefined : { id: flags.requestedBy };
  return startAndFollow(context, client, () => client.supersede(runId, { args, requestedBy }), flags);
}

async function supersedeRotated(context: Context, policy: string, flags: SupersedeFlags): Promise<ExitCode> {
  const { terminal } = context;
  const client = await connectAsService(context);
  const refused = await terminal.during('Finding the refused runs', findRotated(client, policy));
  const runs = chooseRotated(refused, flags);
  const preview = previewLines(runs, refused);
  if (flags.dryRun || runs.length === 0) {
    terminal.result({ started: 0, runs }, [...preview, `Runs to supersede: ${runs.length}. Nothing was started.`]);
    return EXIT.ok;
  }

  if (!flags.yes) {
    terminal.note(
      ...preview,
      'Each is judged afresh, and those that the new version allows are executed at once.',
      'Choose among them with --action, --agent, --except-agent and --policy-version.',
    );
    await terminal.confirm(`Start ${runs.length}?`, 'Pass --yes to start them.');
  }
  for (const [index, run] of runs.entries()) {
    terminal.note(`${index + 1}/${runs.length} ${run.id}`);
    try {
      await client.supersede(run.id);
    } catch (error) {
      // An outage would fail all the rest too. Running the command again takes up where this one stopped.
      if (!(error instanceof GuardedError) || hasCode(error, 'TEMPORAL_UNAVAILABLE')) throw error;
      run.error = { code: error.code, message: error.message };
    }
  }
  const started = runs.filter(({ error }) => !error).length;
  const rows = runs.map(({ id, successor, error }) => [
    id,
    error ? `${error.code}: ${error.message}` : `-> ${successor}`,
  ]);
  terminal.result({ started, runs }, [...table(rows), `Started ${started} of ${runs.length}.`]);
  return started === runs.length ? EXIT.ok : EXIT.failed;
}
