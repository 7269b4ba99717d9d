import { createHash, createPublicKey, generateKeyPairSync } from 'node:crypto';
import * as noble from '@noble/ed25519';
import { describe, expect, test } from 'vitest';
import { importPublicKey as importInBrowser } from '../../src/browser/primitives.js';
import { generateSigningKey, readPublicKey, readSigningKey } from '../../src/evidence/keys.js';

const { BASE, ZERO } = noble.Point;
const { n: ORDER, p: FIELD } = noble.Point.CURVE();
const message = Buffer.from('a message');
const invalidKey = expect.objectContaining({ code: 'INVALID_KEY' });

const toBytes = (number: bigint) => Buffer.from(number.toString(16).padStart(64, '0'), 'hex').reverse();
const toNumber = (bytes) => BigInt(`0x${Buffer.from(bytes).reverse().toString('hex')}`);
const hashToScalar = (...parts) => toNumber(createHash('sha512').update(Buffer.concat(parts)).digest()) % ORDER;
const toPem = (raw) =>
  createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: Buffer.from(raw).toString('base64url') } })
    .export({ type: 'spki', format: 'pem' })
    .toString();

/** The eight points of small order: the multiples of what is left of a curve point without its prime-order part. */
function smallOrderPoints() {
  for (let y = 2n; ; y += 1n) {
    let point;
    try {
      point = noble.Point.fromBytes(toBytes(y));
    } catch {
      continue;
    }
    const torsion = point.multiply(ORDER - 1n).add(point);
    if (torsion.double().double().equals(ZERO)) continue;
    const points = [ZERO];
    while (points.length < 8) points.push(points.at(-1).add(torsion));
    return points;
  }
}

const secret = hashToScalar(Buffer.from('secret'));
const publicPoint = BASE.multiply(secret);
const publicBytes = publicPoint.toBytes();
const nonce = hashToScalar(Buffer.from('nonce'));

function sign({ key = publicBytes, r = nonce, commitment = BASE.multiply(nonce).toBytes(), addToS = 0n } = {}) {
  const s = (r + hashToScalar(commitment, key, message) * secret) % ORDER;
  return Buffer.concat([commitment, toBytes(s + addToS)]);
}

async function verdicts(key, signature) {
  const strict = await noble.verifyAsync(signature, message, key, { zip215: false });
  let ours: boolean;
  try {
    ours = readPublicKey(toPem(key), 'key').verify(message, signature.toString('base64'));
  } catch (error) {
    expect(error).toEqual(invalidKey);
    return { ours: false, strict };
  }
  expect(importInBrowser(toPem(key)).verify(message, signature.toString('base64')), 'in a browser').toBe(ours);
  return { ours, strict };
}

describe('one verdict with @noble/ed25519 in strict mode', () => {
  const refused = { ours: false, strict: false };
  const SIGN_BIT = 1n << 255n;
  const looseIdentities = [FIELD + 1n, 1n + SIGN_BIT, FIELD + 1n + SIGN_BIT].map(toBytes);

  test('on a sound signature', async () => {
    expect(await verdicts(publicBytes, sign())).toEqual({ ours: true, strict: true });
  });

  test('on small-order keys, under which anyone can sign', async () => {
    const points = smallOrderPoints().map((point) => point.toBytes());
    expect(new Set(points.map(toNumber)).size).toBe(8);
    for (const key of [...points, ...looseIdentities, toBytes(FIELD)]) {
      expect(() => readPublicKey(toPem(key), 'key')).toThrow(invalidKey);
      for (const commitment of points) {
        expect(await verdicts(key, Buffer.concat([commitment, toBytes(0n)]))).toEqual(refused);
      }
    }
  });

  test.each([1n, 2n, 8n])('on a signature with %i times the group order added to S', async (times) => {
    expect(await verdicts(publicBytes, sign({ addToS: times * ORDER }))).toEqual(refused);
  });

  test('on a signature whose R is not in its canonical encoding', async () => {
    for (const commitment of looseIdentities) {
      expect(await verdicts(publicBytes, sign({ r: 0n, commitment }))).toEqual(refused);
    }
  });
});

test('a key or an R with a small-order part is refused, though the cofactored equation takes it', async () => {
  for (const torsion of smallOrderPoints().slice(1)) {
    const key = publicPoint.add(torsion).toBytes();
    const commitment = BASE.multiply(nonce).add(torsion).toBytes();
    expect(() => readPublicKey(toPem(key), 'key')).toThrow(invalidKey);
    expect(await verdicts(publicBytes, sign({ commitment }))).toEqual({ ours: false, strict: true });
  }
});

test('a signature has one spelling', () => {
  const key = readPublicKey(toPem(publicBytes), 'key');
  const signature = sign().toString('base64');
  const looseBits = `${signature.slice(0, 85)}${String.fromCharCode(signature.charCodeAt(85) + 1)}==`;
  for (const spelling of [looseBits, signature.slice(0, -2), `${signature}\n`, ` ${signature}`]) {
    expect(Buffer.from(spelling, 'base64')).toEqual(sign());
    expect(key.verify(message, spelling)).toBe(false);
  }
});

test('a generated key signs what its public key verifies, and nothing else', () => {
  const pair = generateSigningKey();
  const signature = readSigningKey(pair.privateKey, 'key').sign(message);
  const key = readPublicKey(pair.publicKey, 'key');
  expect(key.id).toMatch(/^ed25519:[0-9a-f]{16}$/);
  expect([key.verify(message, signature), key.verify(Buffer.from('another'), signature)]).toEqual([true, false]);
});

test('the wrong kind of key is refused by the name of its option, without quoting it', () => {
  const { privateKey, publicKey } = generateSigningKey();
  const otherCurve = generateKeyPairSync('x25519').publicKey.export({ type: 'spki', format: 'pem' }).toString();
  expect(() => readPublicKey(privateKey, 'coreKey')).toThrow(/^coreKey is a private key\. [\w ]+\.$/);
  expect(() => readSigningKey(publicKey, 'key')).toThrow(invalidKey);
  for (const pem of [otherCurve, '', undefined]) expect(() => readPublicKey(pem, 'key')).toThrow(invalidKey);
});
