// What unpacking needs from Node. The verifier's HTML page is bundled with `browser/deflate.ts` in its place.

import { constants, inflateRawSync } from 'node:zlib';

export { crc32 } from 'node:zlib';

/** Throws for damaged data, and gives up soon after `size` bytes. The result may have another length than that. */
export function inflate(packed: Uint8Array, size: number): Uint8Array {
  // One chunk holds the whole file, which saves a copy of it.
  const room = Math.max(size + 1, constants.Z_MIN_CHUNK);
  return inflateRawSync(packed, { chunkSize: room, maxOutputLength: room });
}
