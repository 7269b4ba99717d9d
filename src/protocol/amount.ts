/** A request's `amount` fact, or the `field` of its threshold rule, with its `currency` fact. */
export interface Amount {
  value: number;
  currency?: string;
}

const MAX_DECIMALS = 20;
const WHOLE = new Intl.NumberFormat('en-US');
const FRACTIONAL = new Intl.NumberFormat('en-US', { minimumFractionDigits: 2, maximumFractionDigits: MAX_DECIMALS });

/** How many decimals the number's shortest spelling has. */
function decimalsOf(value: number): number {
  const [digits = '', exponent] = Math.abs(value).toExponential().split('e');
  return Math.min(Math.max(digits.replace('.', '').length - 1 - Number(exponent), 0), MAX_DECIMALS);
}

/** Such as `6,000 USD` or `1,250.50 EUR`. Nothing is rounded, and a whole number gets no decimals: it may be cents. */
export function formatAmount({ value, currency }: Amount): string {
  const number = (Number.isInteger(value) ? WHOLE : FRACTIONAL).format(value);
  return currency ? `${number} ${currency}` : number;
}

/** One total for each currency, in the order in which they first appear. */
function totalsOf(amounts: Amount[]): Amount[] {
  const totals = new Map<string | undefined, { sum: number; decimals: number }>();
  for (const { value, currency } of amounts) {
    const key = currency?.toUpperCase();
    const { sum = 0, decimals = 0 } = totals.get(key) ?? {};
    const most = Math.max(decimals, decimalsOf(value));
    // Rounding each step to the addends' own decimals keeps 0.1 + 0.2 at 0.3.
    totals.set(key, { sum: Number((sum + value).toFixed(most)), decimals: most });
  }
  return [...totals].map(([currency, { sum }]) => ({ value: sum, currency }));
}

/** Such as `3 runs, 750 EUR and 20 USD, 1 without an amount`. */
export function countAndTotal(runs: Array<{ amount?: Amount }>): string {
  const amounts = runs.flatMap(({ amount }) => amount ?? []);
  const count = `${WHOLE.format(runs.length)} ${runs.length === 1 ? 'run' : 'runs'}`;
  if (amounts.length === 0) return count;
  const without = amounts.length < runs.length ? `, ${runs.length - amounts.length} without an amount` : '';
  return `${count}, ${totalsOf(amounts).map(formatAmount).join(' and ')}${without}`;
}
