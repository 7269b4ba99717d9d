// The flags that choose runs, for `list` and for deciding many at once.

import { type Command, InvalidArgumentError, Option } from 'commander';
import { RUN_STATUSES } from '../../protocol/state.js';
import { type Run, repeated, withConnection } from './declare.js';

type Action = ReturnType<Run>;

function statuses(text: string, earlier: string[] = []): string[] {
  const given = text.split(',');
  if (given.every((status) => RUN_STATUSES.some((known) => known === status))) return [...earlier, ...given];
  throw new InvalidArgumentError(`Expected any of ${RUN_STATUSES.join(', ')}.`);
}

export function filterOptions(): Option[] {
  return [
    new Option('--status <status>', 'repeatable, or several with commas').argParser(statuses),
    new Option('--action <name>', 'repeatable').argParser(repeated),
    new Option('--policy <id>'),
    new Option('--agent <id>', 'repeatable').argParser(repeated),
    new Option('--acting-for <tenant>', 'repeatable').argParser(repeated),
    new Option('--search <text>', 'any part of the run ID or summary, or a whole provider key or reference'),
    new Option('--from <day>', 'requested on this day (UTC) or time, or later'),
    new Option('--to <day>', 'requested on this day (UTC) or time, or earlier'),
    new Option('--decided-by <id>', 'approved, rejected, cancelled or resolved by this person'),
  ];
}

/** The flags that speak of one run. */
const OF_ONE_RUN = ['digest', 'overLimit', 'done', 'corrects', 'args', 'argsFile', 'detach', 'requestedBy'];
const OF_A_ROTATION = ['rotated', 'exceptAgent', 'policyVersion'];

/** Finishes a command on `[run]` that can take many runs instead. Flags that it has already stay its own. */
export function orInBulk(command: Command, run: Run, ofOneRun: Action): void {
  const others = [...OF_ONE_RUN, ...OF_A_ROTATION];
  const filters = filterOptions();
  const isReview = command.options.some(({ long }) => long === '--reviewer');
  const added = [
    new Option('--all', 'every run that the filters below match').conflicts(others),
    new Option('--runs-file <file>', 'the runs that --dry-run --json printed, or - for standard input').conflicts([
      'all',
      ...others,
      // A reviewer's --acting-for is also their scope, which holds for a file's runs too.
      ...filters.map((filter) => filter.attributeName()).filter((name) => name !== 'actingFor' || !isReview),
    ]),
    ...filters,
    new Option('--dry-run', 'only show them, with their count and total'),
    new Option('--yes', 'do not ask'),
  ].filter(({ long }) => !command.options.some((own) => own.long === long));
  command.optionsGroup('In bulk:');
  for (const option of added) command.addOption(option);

  const ofMany = run(() => import('../commands/bulk.js'), command.name() as 'approve');
  withConnection(command).action((...parameters) => {
    const [runId, flags] = parameters;
    const isBulk = flags.all || flags.runsFile !== undefined;
    const stray = added.find((option) => flags[option.attributeName()] !== undefined);
    if (isBulk ? runId !== undefined : runId === undefined && flags.rotated === undefined)
      command.error('Give either a run, or --all with filters, or --runs-file.');
    // Someone who adds --dry-run to one run expects that nothing is done.
    if (stray && !isBulk) command.error(`${stray.long} goes with --all.`);
    return (isBulk ? ofMany : ofOneRun)(...parameters);
  });
}
