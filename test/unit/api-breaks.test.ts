// The check that holds the API to additions, on changes that it must refuse and on ones that it must take.

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commandBreaks } from '../../scripts/api-breaks/commands.js';
import { exportBreaks } from '../../scripts/api-breaks/exports.js';
import { routeBreaks } from '../../scripts/api-breaks/routes.js';

const released = (report: string) => readFileSync(`api/released/0.1.0/${report}`, 'utf8');

// What changes, the declarations before and after, and the break if it is one. Each exports `x`.
const DECLARATIONS = [
  ['an export goes', 'const x: 1', 'const y: 1', 'x: removed'],
  ['a class becomes a type', 'class x {}', 'interface x {}', 'x: removed'],
  ['a method goes', 'class x { a(): void }', 'class x {}', 'x.prototype.a: removed'],
  ['an optional member goes', 'interface x { a?: 1 }', 'interface x {}', 'x.a: removed'],
  ['a code goes', "type x = 'A' | 'B' | 'C'", "type x = 'A' | 'B'", 'x: lost "C"'],
  ['a parameter narrows', 'function x(a: 1 | 2): void', 'function x(a: 1): void', 'x(a): lost 2'],
  ['a parameter is added', 'function x(): void', 'function x(a: 1): void', 'x: needs more arguments'],
  [
    'an option is demanded',
    'function x(o: { a?: 1 }): void',
    'function x(o: { a: 1 }): void',
    'x(o).a: lost undefined',
  ],
  ['a new option is demanded', 'function x(o: {}): void', 'function x(o: { a: 1 }): void', 'x(o).a: now required'],
  ['a result may be absent', 'const x: Promise<{ a: 1 }>', 'const x: Promise<{ a?: 1 }>', 'x.a: may now be undefined'],
  ['a result changes', 'function x(): string', 'function x(): number', 'x(): was string, is number'],
  [
    'a callback gets less',
    'function x(f: (r: { a: 1 }) => void): 1',
    'function x(f: (r: {}) => void): 1',
    'x(f)(r).a: removed',
  ],
  ['a tuple shrinks', 'const x: [a: 1, b: 2]', 'const x: [a: 1]', 'x: was [a: 1, b: 2], is [a: 1]'],
  ['a tuple with labels stays', 'const x: [a: 1, b: 2]', 'const x: [a: 1, b: 2]'],
  ['a code is added', "function x(): 'A' | 'B'", "function x(): 'A' | 'B' | 'C'"],
  ['options are added', 'function x(o: { a: 1 }): {}', 'function x(o: { a?: 1; b?: 1 }, p?: 1): { c: 1 }'],
];

test('a removed or narrowed export is a break, and an addition is none', () => {
  const report = (side: number) =>
    DECLARATIONS.map((row, index) => `export declare namespace entry_${index} { export ${row[side]} }`).join('\n');
  const expected = DECLARATIONS.flatMap(([, , , found], index) => (found ? `entry_${index}.${found}` : []));
  expect(exportBreaks(report(1), report(2))).toEqual(expected);
});

test.each([
  ['guarded cancel [options] <run>', 'guarded stop [options] <run>', ['guarded cancel: removed']],
  ['guarded cancel [options] <run>', 'guarded cancel [options] <run> <why>', ['guarded cancel: takes other operands']],
  ['--done <reference>', '--paid <reference>', ['guarded resolve --done: removed']],
  ['--done <reference>', '--done', ['guarded resolve --done: takes its value differently']],
  ['--done <reference>', '-d, --done [reference]\n  --new', []],
  ['guarded cancel [options] <run>', 'guarded cancel [options] [runs...]', []],
])('in the commands, %j becomes %j', (before, now, breaks) => {
  const report = released('cli.txt');
  expect(report).toContain(before);
  expect(commandBreaks(report, report.replace(before, now))).toEqual(breaks);
});

test.each<[string, (document: any, schemas: any) => unknown, RegExp]>([
  ['a route goes', ({ paths }) => delete paths[Object.keys(paths)[0]], /^paths\.\S+: removed$/],
  ['a field of a reply goes', (_, { Run }) => delete Run.properties.status, /status: removed$/],
  ['a status goes', (_, { Run }) => Run.properties.status.enum.pop(), /enum: lost/],
  ['a request needs more', (_, { Report }) => Report.required.push('why'), /now demands "why"$/],
  [
    'a request is bounded anew',
    (_, { Report }) => Object.assign(Report, { maxProperties: 1 }),
    /now has maxProperties$/,
  ],
  ['a reply has more', (_, { Run }) => Run.required.push('why'), /^$/],
])('in the routes, %s', (_change, change, found) => {
  const report = released('openapi.json');
  const document = JSON.parse(report);
  change(document, document.components.schemas);
  expect(routeBreaks(report, JSON.stringify(document))[0] ?? '').toMatch(found);
});
