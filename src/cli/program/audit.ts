import type { Command } from 'commander';
import { type Run, withConnection } from './declare.js';

export function declareAuditCommands(program: Command, run: Run): void {
  const audit = program.command('audit').description("export a period's evidence, and examine it");

  withConnection(
    audit
      .command('export')
      .description('write one archive of a period, for `guarded verify`')
      .requiredOption('--since <date>', 'the first day in UTC, such as 2026-12-01, or a time with its zone')
      .option('--until <date>', 'the last day, or the first moment to leave out (default: now)')
      .requiredOption('-o, --out <file>', 'such as december.jsonl.gz')
      .option('--force', 'replace a file that exists'),
  ).action(run(() => import('../commands/audit-export.js'), 'exportPeriod'));
}
