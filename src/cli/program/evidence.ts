import type { Command } from 'commander';
import { type Run, repeated, withConnection, withTenants } from './declare.js';

export function declareEvidenceCommands(program: Command, run: Run): void {
  withConnection(
    withTenants(program.command('export'))
      .description("write a run's evidence bundle")
      .argument('<run>', "a run's ID, or its decision's, which needs no Temporal")
      .option('-o, --out <file>', '(default: <decision>.zip)')
      .option('--disclose', 'also write the arguments and their salt, beside the bundle')
      .option('--force', 'replace files that exist'),
  ).action(run(() => import('../commands/export.js'), 'exportEvidence'));

  program
    .command('verify')
    .description('check a bundle or an archive offline: 0 valid, 1 invalid, 3 legacy or partial')
    .argument('<bundle>', "a run's ZIP file, or a period's archive from `guarded audit export`")
    .option('--key <file>', "Core's public keys in PEM; repeatable; without one, nothing is valid", repeated)
    .option('--trust <file>', 'the trusted keys, to check the authority too')
    .option('--disclosure <file>', 'the arguments, from `guarded export --disclose`')
    .option('--html <file>', 'write the report as one page')
    .action(run(() => import('../commands/verify.js'), 'verify'));
}
