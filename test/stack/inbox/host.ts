import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { defineAction } from 'guarded-actions';
import { createInbox, type InboxOptions } from 'guarded-actions/server';
import { afterAll, beforeAll } from 'vitest';
import { payout, payoutsPolicy, providerTool, refund, refundDefinition, refundsPolicy } from '../../support/actions.js';
import { reaches, request, useStack } from '../../support/stack.js';
import { listen, startIdentityProvider } from './identity-provider.js';

/** Under a policy of its own, which a test may change. */
export const fee = defineAction({ ...refundDefinition, name: 'fee', description: 'Waive a fee', policy: 'fees' });
export const feesPolicy = { ...refundsPolicy, id: 'fees' };

/** For `useInbox`. No poll notices a change of policy before the page does. */
export const withFees = ({ url }) => ({
  actions: [refund, payout, fee].map((action) => action.implement(providerTool(url))),
  policies: [refundsPolicy, payoutsPolicy, feesPolicy],
  worker: { poll: { first: '1 hour' } },
});

/** A stack, an identity provider, and an inbox under `/ops/inbox` of a server of the user's own. */
export function useInbox(stackOptions?: Parameters<typeof useStack>[0]) {
  const fixture = useStack(stackOptions);
  const closers: (() => void)[] = [];
  const host = {
    fixture,
    url: '',
    options: {} as InboxOptions,
    runUrl: (id: string) => `${host.url}/runs/${encodeURIComponent(id)}`,
    /** Another host of the same inbox. */
    sibling: (changes: Partial<InboxOptions> = {}) => createInbox({ ...host.options, ...changes }),
    /** By default a payout that needs two people from finance, neither of them `requester`. */
    async waiting(args: object = {}, more: object = {}, client = fixture.stack.client) {
      const run = await client.start(payout, request(6000, args, { requestedBy: { id: 'requester' }, ...more }));
      const { argsDigest } = await reaches(run, 'awaiting_review');
      return Object.assign(run, { argsDigest, url: host.runUrl(run.id) });
    },
  };
  beforeAll(async () => {
    const server = createServer();
    const { url, close } = await listen(server);
    host.url = `${url}/ops/inbox`;
    const identity = await startIdentityProvider(`${host.url}/auth/callback`);
    closers.push(close, identity.close);
    const { client, reviews } = fixture.stack;
    const sessionSecret = 'a-session-secret-for-these-tests-only';
    host.options = { url: host.url, client, reviews, actions: [refund, payout], sessionSecret, oidc: identity.oidc };
    server.on('request', getRequestListener(host.sibling().fetch, { overrideGlobalObjects: false }));
  });
  afterAll(() => {
    for (const close of closers) close();
  });
  return host;
}

/** The status and error code of a page. */
export function refusal({ status, text }) {
  return `${status} ${/role="alert">.*?<code>(\w+)</s.exec(text)?.[1]}`;
}
