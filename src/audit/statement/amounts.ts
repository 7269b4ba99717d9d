// Amounts as providers and spreadsheets write them.

import { toDecimal } from '../../policy/decimal.js';

export type DecimalMark = '.' | ',';

/** What an amount is with each decimal mark, as an exact decimal without its sign. `1,000` has both readings. */
export type Readings = Partial<Record<DecimalMark, string>>;

const MAX_LENGTH = 40;
const CURRENCIES = Intl.supportedValuesOf('currency').join('|');
// A sign or a bracket, a currency's symbol or code, or a mark of debit or credit. Not `k` or `m`, which would be factors.
const ORNAMENT = String.raw`(?:[\s()+\-\u2212\u2013]|[A-Z]{0,2}\p{Sc}|${CURRENCIES}|[CD]R|kr\.?|Fr\.|zł|Kč)*`;
const AMOUNT = new RegExp(String.raw`^'?${ORNAMENT}([.,]?\d(?:[\d.,'’\s]*\d)?)${ORNAMENT}$`, 'iu');

/** The whole part is plain, or in groups of three, or as in India: 1,00,000. */
const NUMBERS = {
  '.': /^(\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+|[1-9]\d?(?:,\d{2})+,\d{3})(?:\.(\d{1,18}))?$/,
  ',': /^(\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,(\d{1,18}))?$/,
};

/** As a spreadsheet or Java writes a large number. A JavaScript number holds this many digits exactly. */
const WITH_EXPONENT = /^[+-]?(\d)(?:([.,])(\d{1,14}))?E([+-]?[01]?\d)$/i;

/** Text that is no amount has neither reading. */
export function readingsOf(text: string): Readings {
  const [, whole, mark, fraction = '', exponent] = WITH_EXPONENT.exec(text) ?? [];
  if (whole) {
    const amount = toDecimal(Number(`${whole}.${fraction}e${exponent}`));
    return mark ? { [mark]: amount } : { '.': amount, ',': amount };
  }
  const number = (text.length <= MAX_LENGTH && AMOUNT.exec(text)?.[1]) || undefined;
  return { '.': read(number, '.'), ',': read(number, ',') };
}

function read(number: string | undefined, mark: DecimalMark): string | undefined {
  const parts = number && NUMBERS[mark].exec(number);
  if (!parts) return undefined;
  const [, grouped = '', decimals = ''] = parts;
  const fraction = decimals.replace(/0+$/, '');
  return BigInt(grouped.replace(/\D/g, '')) + (fraction && `.${fraction}`);
}
