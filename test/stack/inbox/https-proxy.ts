import { execFileSync } from 'node:child_process';
import { createServer, request } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { pipeline } from 'node:stream';
import { getRequestListener } from '@hono/node-server';
import { listen } from './identity-provider.js';

const NEW_CERTIFICATE = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=127.0.0.1';

/** Ends TLS on loopback, and passes requests on in plain HTTP under another Host, as nginx does by default. */
export async function startHttpsProxy(handle: (request: Request) => Promise<Response>) {
  const pem = execFileSync('openssl', `${NEW_CERTIFICATE} -keyout - -out -`.split(' '), { stdio: 'pipe' });
  const backend = await listen(createServer(getRequestListener(handle, { overrideGlobalObjects: false })));
  const { host, hostname, port } = new URL(backend.url);
  const front = await listen(
    createTlsServer({ key: pem, cert: pem }, (incoming, outgoing) => {
      const forwarded = { 'x-forwarded-proto': 'https', 'x-forwarded-host': incoming.headers.host };
      const headers = { ...incoming.headers, ...forwarded, host };
      const onward = request({ hostname, port, method: incoming.method, path: incoming.url, headers }, (reply) =>
        pipeline(reply, outgoing.writeHead(reply.statusCode, reply.headers), () => {}),
      );
      pipeline(incoming, onward, (error) => error && outgoing.destroy());
    }),
  );
  return {
    url: front.url.replace('http:', 'https:'),
    close() {
      front.close();
      backend.close();
    },
  };
}
