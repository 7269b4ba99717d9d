import { type BundleReport, renderReport, type TrustedKeys, verifyBundle } from '../../audit/index.js';
import { BUNDLE_LIMITS } from '../../audit/limits.js';
import {
  type Answer,
  approvalsToShow,
  authorityAnswer,
  claimAnswer,
  endingAnswer,
  headline,
} from '../../audit/page/wording.js';
import { readPublicKeys } from '../../evidence/keys.js';
import { readTrust } from '../../evidence/trust.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Context } from '../context.js';
import { EXIT, type ExitCode } from '../exit-codes.js';
import { blame, readBytes, readText, writeOut } from '../files.js';
import { jsonLines } from '../run-text.js';
import { fields } from '../terminal.js';
import { parseTypedJson } from '../typed-json.js';

interface VerifyFlags {
  key?: string[];
  trust?: string;
  disclosure?: string;
  html?: string;
}

const VERDICT_EXITS = { valid: EXIT.ok, invalid: EXIT.failed, legacy: EXIT.legacy };

/** It reads no setting: what is trusted is only what the flags name. */
export async function verify(
  context: Context,
  bundle: string,
  { key: keys = [], trust, disclosure, html }: VerifyFlags,
): Promise<ExitCode> {
  const inputs = [bundle, ...keys, trust, disclosure].map((path) => path && context.path(path));
  if (html && inputs.includes(context.path(html)))
    throw new GuardedError('USAGE', `--html would overwrite ${html}. Name another file.`);

  const report = verifyBundle(await readBytes(context, bundle, BUNDLE_LIMITS.archiveBytes), {
    publicKeys: (await Promise.all(keys.map((path) => readKeyFile(context, path)))).flat(),
    trustedKeys: trust === undefined ? undefined : await readTrustFile(context, trust),
    disclosure: disclosure === undefined ? undefined : await readText(context, disclosure),
  });
  if (html) await writeOut(context, html, renderReport(report), { replace: true, secret: disclosure !== undefined });
  context.terminal.result(report, [...reportLines(report), ...(html ? ['', `Wrote ${html}`] : [])]);
  return VERDICT_EXITS[report.verdict];
}

async function readKeyFile(context: Context, path: string): Promise<string[]> {
  return readPublicKeys(await readText(context, path), path).map(({ pem }) => pem);
}

async function readTrustFile(context: Context, path: string): Promise<TrustedKeys> {
  const trustedKeys = parseTypedJson(await readText(context, path), path) as TrustedKeys;
  blame(path, () => readTrust(trustedKeys));
  return trustedKeys;
}

function reportLines(report: BundleReport): string[] {
  const { verdict, failures, warnings, decision, audit } = report;
  const sentence = ({ short, detail }: Answer): string => `${short}. ${detail}`;
  const approvers =
    audit &&
    approvalsToShow(audit).map(
      ({ reviewer: { id, roles = [], authenticatedBy } }) =>
        `${id} (${[...roles, `by ${authenticatedBy}`].join(', ')})`,
    );
  return [
    `${verdict}: ${headline(report).short}.`,
    ...[...failures, ...warnings].map(({ code, message }) => `${code}: ${message}`),
    '',
    ...fields({
      Signer: report.signerKeyId,
      'Other signers': report.otherSignerKeyIds?.join(', '),
      'Pinned key': report.pinnedKeyId ?? "None. Pass Core's public key with --key.",
      Decision: decision?.id,
      Run: audit?.run?.id,
      Authorised: audit ? sentence(authorityAnswer(audit)) : 'Not checked. Pass the trusted keys with --trust.',
      'Approved by': approvers?.join(', '),
      'Claimed once': audit?.run && sentence(claimAnswer(audit)),
      Ending: audit?.run && sentence(endingAnswer(audit.run)),
    }),
    ...jsonLines('Arguments, which match the signed digest', report.disclosedArgs),
  ];
}
