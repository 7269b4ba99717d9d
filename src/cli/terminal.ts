// All that the command prints passes through here, so that nobody's text can steer a terminal or forge a line.

import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { GuardedError } from '../protocol/errors.js';
import { revealText } from '../protocol/text.js';
import { ProgressBar } from './progress-bar.js';

export interface Streams {
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable;
  stderr: Writable;
}

const QUIET_MS = 1000;
const REMINDER_MS = 10_000;

const asLine = (text: string): string => revealText(text).replaceAll('\n', '<U+000A>');
const asLines = (lines: string[]): string => lines.map((line) => `${asLine(line)}\n`).join('');

/** Hidden characters become escapes, which a parser reads back as they were. */
function asJson(value: unknown): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const json = JSON.stringify(value, null, 2);
  return `${json.replace(/[^\n -~]/g, (unit) => (revealText(unit) === unit ? unit : escaped(unit)))}\n`;
}

export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(asLine));
  const widthOf = (column: number): number => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = (cells[0] ?? []).map((_, column) => widthOf(column));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

/** A table of names and values, without those that have no value. */
export function fields(values: Record<string, string | undefined>): string[] {
  return table(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

/** A titled paragraph of indented JSON, or nothing for `undefined`. */
export function jsonLines(title: string, value: unknown): string[] {
  if (value === undefined) return [];
  const lines = JSON.stringify(value, null, 2).split('\n');
  return ['', title, ...lines.map((line) => `  ${line}`)];
}

/** Results go to standard output, and everything else to standard error. */
export class Terminal {
  constructor(
    readonly streams: Streams,
    private readonly wantsJson: boolean,
  ) {}

  get isInteractive(): boolean {
    return this.streams.stdin.isTTY === true;
  }

  result(value: object, lines: string[]): void {
    this.streams.stdout.write(this.wantsJson ? asJson(value) : asLines(lines));
  }

  note(...lines: string[]): void {
    this.streams.stderr.write(asLines(lines));
  }

  error({ code, message, issues, retryAfterMs }: GuardedError): void {
    if (this.wantsJson) this.streams.stdout.write(asJson({ error: { code, message, issues, retryAfterMs } }));
    else this.note(...`${code}: ${message}`.split('\n'));
  }

  /** Says what is going on once the work has taken a second, and again while it lasts. */
  async during<T>(activity: string, work: Promise<T>): Promise<T> {
    const startedAtMs = Date.now();
    const first = setTimeout(() => this.note(`${activity}...`), QUIET_MS);
    const seconds = (): number => Math.round((Date.now() - startedAtMs) / 1000);
    const later = setInterval(() => this.note(`${activity}... ${seconds()} s`), REMINDER_MS);
    try {
      return await work;
    } finally {
      clearTimeout(first);
      clearInterval(later);
    }
  }

  /** Shows a progress bar while `work` lasts, which reports through the function that it is given. */
  async withProgress<T>(activity: string, work: (update: ProgressBar['update']) => Promise<T>): Promise<T> {
    const bar = new ProgressBar(this.streams.stderr, asLine(activity));
    try {
      return await work((done, total) => bar.update(done, total));
    } finally {
      bar.clear();
    }
  }

  /** Returns only on a yes. `otherwise` tells a script, which cannot be asked, what to pass. */
  async confirm(question: string, otherwise: string): Promise<void> {
    const answer = await this.ask(`${question} [y/N]`, otherwise);
    if (!/^y(es)?$/i.test(answer)) throw new GuardedError('NOT_CONFIRMED', 'Nothing was done.');
  }

  /** One line, which is not empty. */
  async ask(question: string, otherwise: string): Promise<string> {
    if (!this.isInteractive)
      throw new GuardedError('USAGE', `Nothing was done: there is no terminal to ask in. ${otherwise}`);
    this.streams.stderr.write(`${asLine(question)} `);
    const reader = createInterface({ input: this.streams.stdin, terminal: false });
    const { value: answer = '' } = await reader[Symbol.asyncIterator]().next();
    reader.close();
    if (!answer.trim()) throw new GuardedError('NOT_CONFIRMED', 'Nothing was done.');
    return answer.trim();
  }
}
