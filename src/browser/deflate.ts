// `audit/deflate.ts` for a browser, whose own inflating is asynchronous.

import { concatBytes } from '@noble/hashes/utils.js';
import { Inflate } from 'fflate';
import type * as onNode from '../audit/deflate.js';

/** Deflate packs about 1,000 to 1 at best, so one step gives at most 16 MB. */
const STEP_BYTES = 16 * 1024;

export const inflate: typeof onNode.inflate = (packed, size) => {
  const chunks: Uint8Array[] = [];
  let length = 0;
  const inflater = new Inflate((chunk) => {
    chunks.push(chunk);
    length += chunk.length;
  });
  if (packed.length === 0) throw new RangeError('No deflated data is empty.');
  for (let at = 0; at < packed.length && length <= size; at += STEP_BYTES) {
    inflater.push(packed.subarray(at, at + STEP_BYTES), at + STEP_BYTES >= packed.length);
  }
  return concatBytes(...chunks);
};

// fflate does not export its CRC-32.
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit += 1) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

export function crc32(bytes: Uint8Array, earlier = 0): number {
  return ~bytes.reduce((crc, byte) => (CRC_TABLE[(crc ^ byte) & 0xff] as number) ^ (crc >>> 8), ~earlier) >>> 0;
}
