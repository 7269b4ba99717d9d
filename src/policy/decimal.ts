// Exact sums of amounts, so that 0.1 and 0.2 fill a limit of 0.3 and do not pass it.

const PLACES = 18;

/** No sign, no exponent, and no zero that says nothing: one amount has one spelling. */
export const DECIMAL = /^(0|[1-9]\d{0,39})(\.\d{0,17}[1-9])?$/;

/** Above this a JSON number is no longer exact. */
export const MAX_AMOUNT = Number.MAX_SAFE_INTEGER;

/** The number as it is written, from 0 to `MAX_AMOUNT`. Past 18 decimal places it is rounded up. */
export function toDecimal(value: number): string {
  const [mantissa = '', exponent] = value.toExponential().split('e');
  const digits = mantissa.replace('.', '');
  const shift = Number(exponent) - (digits.length - 1) + PLACES;
  const scale = 10n ** BigInt(Math.abs(shift));
  return fromUnits(shift >= 0 ? BigInt(digits) * scale : (BigInt(digits) + scale - 1n) / scale);
}

export function sum(amounts: readonly string[]): string {
  return fromUnits(amounts.reduce((total, amount) => total + toUnits(amount), 0n));
}

/** Never less than 0. */
export function subtract(total: string, amount: string): string {
  return exceeds(total, amount) ? fromUnits(toUnits(total) - toUnits(amount)) : '0';
}

export function exceeds(amount: string, max: string): boolean {
  return toUnits(amount) > toUnits(max);
}

function toUnits(decimal: string): bigint {
  const [whole, fraction = ''] = decimal.split('.');
  return BigInt(whole + fraction.padEnd(PLACES, '0'));
}

function fromUnits(units: bigint): string {
  const digits = units.toString().padStart(PLACES + 1, '0');
  const fraction = digits.slice(-PLACES).replace(/0+$/, '');
  return digits.slice(0, -PLACES) + (fraction && `.${fraction}`);
}
