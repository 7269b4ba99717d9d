import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import Provider from 'oidc-provider';

const ROLES = {
  requester: ['staff', 'finance'],
  'finance-1': ['staff', 'finance'],
  'finance-2': ['staff', 'finance'],
  'finance-3': ['staff', 'finance'],
  'support-1': ['staff', 'support'],
  outsider: ['contractor'],
};

export async function listen(server: Server) {
  // On a busy machine, a request could otherwise meet a connection that is just being closed as idle.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/** A real OpenID provider that demands PKCE. Its sign-in page asks only for an account. */
export async function startIdentityProvider(redirectUri: string, settings = {}, registration = {}, middleware?) {
  const server = createServer();
  const { url, close } = await listen(server);
  const client = { clientId: 'inbox', clientSecret: 'secret-of-the-test-client-long-enough-to-sign' };
  const provider = new Provider(url, {
    clients: [
      { client_id: client.clientId, client_secret: client.clientSecret, redirect_uris: [redirectUri], ...registration },
    ],
    claims: { openid: ['sub'], profile: ['groups', 'tenants'] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    cookies: { keys: ['key-of-the-test-provider'] },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, groups: ROLES[sub], tenants: ['acme', 'initech'] }),
    }),
    ...settings,
    renderError(context, { error }) {
      context.body = error;
    },
  });
  if (middleware) provider.use(middleware);
  const callback = provider.callback();
  server.on('request', async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', url);
    if (!pathname.startsWith('/interaction/')) return callback(request, response);
    const accountId = searchParams.get('account');
    if (!accountId) return response.setHeader('content-type', 'text/html').end('<form><input name="account"></form>');
    const grant = new provider.Grant({ accountId, clientId: client.clientId });
    grant.addOIDCScope('openid profile');
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  });
  return { oidc: { issuer: url, ...client, rolesClaim: 'groups', allowedRoles: ['staff'] }, close };
}
