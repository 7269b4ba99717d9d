// A provider's statement as a list of effects.

import { type DecimalMark, type Readings, readingsOf } from './amounts.js';
import { invalidStatement, quote, type Row, readTable } from './table.js';

/** How to read a statement. Columns are found by name, whatever their letter case, spaces, `_` and `-`. */
export interface StatementOptions {
  /** The column that identifies each effect. */
  referenceColumn: string;
  /** The column of amounts. Their sign is not compared. Default: amounts are not compared. */
  amountColumn?: string;
  /** The column of currency codes, to compare with the `currency` fact. Default: currencies are not compared. */
  currencyColumn?: string;
  /** The decimal mark. Default: the one that the column's amounts show. If they leave a doubt, that is an error. */
  decimal?: DecimalMark;
  /** Reads only the rows that have one of these values in each of these columns, in any letter case. Default: all. */
  where?: Record<string, string[]>;
}

export interface Effect {
  row: number;
  /** May be empty. */
  reference: string;
  /** An exact decimal, without its sign. Absent when the cell is empty. */
  amount?: string;
  currency?: string;
}

export interface Statement {
  effects: Effect[];
  /** The rows that were taken for totals or notes. */
  skippedRows: number[];
  /** How many rows `where` left out. */
  filtered: number;
}

// Only these words may follow, since a payee can be called "Total Energies".
const TOTAL =
  /^((grand |sub-? ?)?totals?|sum|summe|gesamt)( (amount|net|gross|paid|refund(s|ed)|(for|of|in) \D+))*:?$/i;
const CURRENCY_AT_END = / \(?([A-Z]{3}|\p{Sc})\)?(?=:?$)/u;
const FULL_WIDTH = /[！-～]/g;
const ROUNDED_BY_SPREADSHEET = /^\d([.,]\d+)?E\+\d+$/i;

/** Throws `INVALID_STATEMENT`. */
export function readStatement(csv: Uint8Array | string, options: StatementOptions): Statement {
  const { referenceColumn, amountColumn, currencyColumn, where = {} } = options;
  const columns = [referenceColumn, amountColumn ?? [], currencyColumn ?? [], Object.keys(where)].flat();
  const statement: Statement = { effects: [], skippedRows: [], filtered: 0 };
  const amounts = new AmountColumn(options.decimal);
  const isWanted = ({ cell }: Row): boolean =>
    Object.entries(where).every(([column, values]) =>
      values.some((value) => value.toLowerCase() === cell(column).toLowerCase()),
    );

  readTable(csv, columns, (row, width) => {
    const reference = row.cell(referenceColumn).replace(/^'/, '');
    if (isTotalOrNote(row, reference, width)) statement.skippedRows.push(row.number);
    else if (!isWanted(row)) statement.filtered += 1;
    else {
      assertIntact(reference, row.number);
      const effect = {
        row: row.number,
        reference,
        currency: currencyColumn && row.cell(currencyColumn).normalize('NFKC').replace(/\.$/, ''),
      };
      if (amountColumn)
        amounts.add(
          effect,
          row.cell(amountColumn).replace(FULL_WIDTH, (character) => character.normalize('NFKC')),
        );
      statement.effects.push(effect);
    }
  });
  amounts.settle();
  return statement;
}

/** A row that merely lacks a reference is an effect. In doubt so is any other, since skipping one would hide it. */
function isTotalOrNote({ filled, isShort }: Row, reference: string, width: number): boolean {
  const [first = ''] = filled;
  // Words in the reference's column are a note only if the row is short, or leaves two or more columns empty.
  const standsAlone = filled.length === 1 && width > (reference === '' || isShort ? 1 : 2);
  const isNote = standsAlone && /\p{L}.*\s|^#(?!\d)/u.test(first);
  const isRuler = !/[\p{L}\p{N}]/u.test(filled.join());
  const isTotal = TOTAL.test(first.replace(CURRENCY_AT_END, '')) && (reference === '' || reference === first);
  return isNote || isRuler || isTotal;
}

function assertIntact(reference: string, row: number): void {
  if (ROUNDED_BY_SPREADSHEET.test(reference)) {
    throw invalidStatement(
      `Row ${row} has the reference ${quote(reference)}: a spreadsheet has rounded it. Use the provider's own file, or import that column as text.`,
    );
  }
  if (reference.includes('\uFFFD'))
    throw invalidStatement(`The reference in row ${row} is not UTF-8. Save the statement as UTF-8.`);
}

interface Cell {
  effect: Effect;
  text: string;
  readings: Readings;
}

const describe = ({ effect, text }: Cell): string => `${quote(text)} in row ${effect.row}`;

/** One amount with only one reading, such as `12.50`, settles how the whole column is read. */
class AmountColumn {
  /** The first amount that showed the decimal mark. */
  #example: Cell | undefined;
  readonly #doubtful: Cell[] = [];

  constructor(private mark: DecimalMark | undefined) {}

  add(effect: Effect, text: string): void {
    if (text === '') return;
    const cell = { effect, text, readings: readingsOf(text) };
    const { '.': withPoint, ',': withComma } = cell.readings;
    if (!withPoint && !withComma) {
      throw invalidStatement(`${describe(cell)} is not an amount. Write it as 1234.50, or name another column.`);
    }
    if (!this.mark && !(withPoint && withComma)) {
      this.mark = withPoint ? '.' : ',';
      this.#example = cell;
    }
    effect.amount = cell.readings[this.mark ?? '.'];
    if (!effect.amount) {
      const source = this.#example ? `as ${describe(this.#example)} has` : 'which was given';
      throw invalidStatement(
        `${describe(cell)} does not have the decimal mark "${this.mark}", ${source}. Write all amounts in one way.`,
      );
    }
    if (!this.mark && withPoint !== withComma) this.#doubtful.push(cell);
  }

  settle(): void {
    for (const cell of this.#doubtful) {
      const { effect, readings } = cell;
      if (!this.mark) {
        throw invalidStatement(
          `${describe(cell)} could be ${readings['.']} or ${readings[',']}, and no other amount shows which. Give the decimal mark: --decimal . for ${readings['.']}, or --decimal , for ${readings[',']}.`,
        );
      }
      effect.amount = readings[this.mark];
    }
  }
}
