import { html, raw } from 'hono/html';
import { code, type Markup, note, rows, section, text, time } from '../page/markup.js';
import { STYLE } from '../page/style.js';
import { type Answer, NOT_PROVED } from '../page/wording.js';
import { dayChart } from './chart.js';
import type { ArchiveAudit, ArchiveReport, ArchiveTotals } from './report.js';
import { PERIOD_STYLE } from './style.js';
import { correctionsTable, countsTable, findingsTable, freezesTable, limitsTable, runsTable } from './tables.js';
import {
  callsAnswer,
  completenessAnswer,
  counted,
  countOf,
  describePeriod,
  describeStatuses,
  ENDINGS,
  figure,
  freezesAnswer,
  headline,
  limitsAnswer,
} from './wording.js';

/** The report of a period as one HTML page for a non-engineer, with no script and no outside resource. */
export function renderArchiveReport(report: ArchiveReport): string {
  const { period, audit } = report;
  const { tone, short: title } = headline(report);
  return String(html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Audit report: ${title}</title>
<style>${raw(STYLE + PERIOD_STYLE)}</style>
</head>
<body><main>
<header class="${tone}"><p class="muted">Audit report${period && ` for ${describePeriod(period)}`}</p><h1>${title}</h1></header>
${period && audit && [totalsList(audit.totals), dayChart(period, audit.totals)]}
<dl class="answers">
${card('Is every record here, and unchanged?', completenessAnswer(report))}
${period && card('Was every call authorised, and made once?', callsAnswer(report))}
${audit && [card('Were the limits kept?', limitsAnswer(report)), card('Were the freezes kept?', freezesAnswer(report))]}
</dl>
${audit && auditSections(audit)}
${section('What this does not prove', html`<ul>${NOT_PROVED_OF_PERIOD.map(([claim, why]) => html`<li><strong>${claim}</strong> ${why}</li>`)}</ul>`)}
${referenceSection(report)}
</main></body>
</html>
`);
}

const NOT_PROVED_OF_PERIOD = NOT_PROVED.map(([claim, why]) => [
  claim,
  claim === 'That nothing else happened.'
    ? "It covers one workspace, and nothing done by other routes. Match it against the provider's statement to find those."
    : why,
]);

function card(question: string, { tone, short, detail }: Answer): Markup {
  return html`<div class="answer ${tone}"><dt>${question}</dt><dd><strong>${short}</strong> ${text(detail)}</dd></div>`;
}

function totalsList({ runs, earlierRuns, byStatus }: ArchiveTotals): Markup {
  const tile = (name: Markup | string, count: number, detail: string): Markup =>
    html`<div><dt>${name}</dt><dd><strong>${figure(count)}</strong> <span>${detail}</span></dd></div>`;
  const endings = ENDINGS.map((ending) => {
    const detail = ending.statuses.length > 1 ? describeStatuses(byStatus, [...ending.statuses]) : '';
    return tile(html`<i class="${ending.style}"></i>${ending.name}`, countOf(byStatus, ending), detail);
  });
  return html`<dl class="totals">${tile('Runs', runs, earlierRuns > 0 ? `${figure(earlierRuns)} began earlier` : '')}${endings}</dl>`;
}

function auditSections(audit: ArchiveAudit): Array<Markup | undefined> {
  const { totals, findings, findingCount, runs, ambiguousRuns, registers } = audit;
  const { freezes = [], corrections = [] } = registers ?? {};
  const firstOf = (shown: unknown[], all: number, rest = ''): Markup | undefined =>
    all > shown.length ? note(`The first ${figure(shown.length)} of ${figure(all)}. ${rest}`) : undefined;
  const others = `The chain also has ${counted(totals.otherDecisions, 'decision')} that other software wrote, not judged here.`;
  const byAction = totals.byAction.map(({ action, byStatus }) => [action, byStatus] as const);
  const byDay = totals.byDay.map(({ day, byStatus }) => [day, byStatus] as const);
  return [
    findingCount > 0 ? section('To look into', firstOf(findings, findingCount), findingsTable(findings)) : undefined,
    totals.byLimit.length > 0 ? section('Limits', limitsTable(totals.byLimit)) : undefined,
    corrections.length > 0 ? section('Totals that people corrected', correctionsTable(corrections)) : undefined,
    freezes.length > 0 ? section('Freezes', freezesTable(freezes)) : undefined,
    byAction.length > 0 ? section('By action', countsTable('Action', byAction)) : undefined,
    byDay.length > 0 ? section('By day', countsTable('Requested on', byDay)) : undefined,
    ambiguousRuns.length > 0
      ? section(
          'Runs whose effect is unknown',
          firstOf(ambiguousRuns, totals.byStatus.ambiguous ?? 0),
          runsTable('Ambiguous runs', ambiguousRuns),
        )
      : undefined,
    runs.length > 0
      ? section(
          'Runs',
          firstOf(runs, totals.runs, 'The command “guarded audit csv” lists them all.'),
          runsTable('Runs', runs),
        )
      : undefined,
    totals.otherDecisions > 0 ? section('Other records', note(others)) : undefined,
  ];
}

function referenceSection({ verdict, failures, sha256, signerKeyIds, period }: ArchiveReport): Markup {
  return section(
    'For checking it again',
    rows([
      ['Verdict', code([verdict, ...failures.map((failure) => failure.code)].join(', '))],
      ['SHA-256 of the file', code(sha256)],
      ['Signed by', code(signerKeyIds?.join('\n') || undefined)],
      ['Workspace', code(period?.workspaceId)],
      ['Exported at', time(period?.exportedAt)],
      ['The chain at the start', code(period?.chain?.start)],
      ['The chain at the end', code(period?.chain?.end)],
    ]),
    period?.chain && note("The next period's archive must start where this one ends."),
  );
}
