// The local stack's HTTP servers believe anyone, so they answer only on this machine.

import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { GuardedError } from '../protocol/errors.js';

const HOST = '127.0.0.1';

export interface LoopbackServer {
  url: string;
  close(): Promise<unknown>;
}

type Handler = { fetch(request: Request): Promise<Response> };

/** `name` is its key in `ports`. Most stacks are in tests that never call it, so `load` waits for the first request. */
export async function serveOnLoopback(
  name: string,
  load: (url: string) => Promise<Handler>,
  port = 0,
): Promise<LoopbackServer> {
  const server = createServer({ keepAliveTimeout: 65_000 });
  await once(server.listen(port, HOST), 'listening').catch(({ code }: NodeJS.ErrnoException) => {
    const message = `The ${name} cannot listen on port ${port} (${code}). Give it another in ports.${name}.`;
    throw new GuardedError(code === 'EADDRINUSE' ? 'PORT_IN_USE' : 'INVALID_CONFIG', message);
  });
  const url = `http://${HOST}:${(server.address() as AddressInfo).port}`;

  let handler: Promise<Handler> | undefined;
  const answer = async (request: Request): Promise<Response> => {
    const refusal = unlessLocal(name, request, new URL(url));
    if (refusal) return refusal;
    handler ??= load(url);
    return (await handler).fetch(request);
  };
  server.on('request', getRequestListener(answer, { overrideGlobalObjects: false }));
  return {
    url,
    close() {
      server.close();
      server.closeAllConnections();
      return once(server, 'close');
    },
  };
}

/** Listening on loopback does not keep out a tunnel, or a web page whose own name resolves to this machine. */
function unlessLocal(name: string, { headers, url }: Request, own: URL): Response | undefined {
  const isForwarded = ['forwarded', 'x-forwarded-for', 'x-forwarded-host'].some((header) => headers.has(header));
  const host = isForwarded ? undefined : headers.get('host');
  if (host === own.host) return undefined;
  const { pathname, search } = new URL(url);
  if (host === `localhost:${own.port}`) return Response.redirect(own.origin + pathname + search, 303);
  const message = `The development ${name} answers only at ${own.origin}, and not through a proxy.`;
  return new Response(message, { status: 403 });
}
