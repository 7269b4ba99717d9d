// Lets the local stack's Temporal UI show payloads. That UI has no sign-in and so no token to send, which is why this
// lives here, and no option of `createCodecServer` can do without one.

import type { PayloadKey } from '../codec/payload-keys.js';
import { type LoopbackServer, serveOnLoopback } from './loopback-server.js';

/** The UI has to be told this server's URL when it starts, so its own is asked for only at the first request. */
export function startDevCodec(payloadKeys: PayloadKey[], uiUrl: () => string, port?: number): Promise<LoopbackServer> {
  const load = async () => {
    const { decodingServer } = await import('../server/codec/codec-server.js');
    const origins = [uiUrl(), uiUrl().replace('127.0.0.1', 'localhost')];
    return decodingServer(payloadKeys, origins, (_, next) => next());
  };
  return serveOnLoopback('codec', load, port);
}
