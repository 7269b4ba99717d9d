// The local stack's inbox. Its sign-in believes anyone, so it lives here and no option of `createInbox` can turn it on.

import { randomBytes } from 'node:crypto';
import { html } from 'hono/html';
import type { Inbox, InboxParts } from '../server/inbox/app.js';
import { readForm } from '../server/inbox/forms.js';
import type { SignIn } from '../server/inbox/site.js';
import { type LoopbackServer, serveOnLoopback } from './loopback-server.js';

const listOf = (text: string | undefined): string[] | undefined =>
  text?.split(',').flatMap((item) => item.trim() || []);

const developmentSignIn: SignIn = {
  warning: 'Development sign-in: anyone on this machine can be any reviewer.',
  prompt: ({ links }, next) => html`
    <form method="post" action="${links.to('/auth/development', { next })}">
      <label>Reviewer ID <input name="id" value="reviewer-1" required maxlength="128" autocapitalize="none"></label>
      <label>Roles, separated by commas <input name="roles" value="finance" autocapitalize="none"></label>
      <label>Tenants, separated by commas <input name="actingFor" placeholder="Every tenant" autocapitalize="none"></label>
      <button type="submit" class="primary">Sign in for development</button>
    </form>`,
  route(app, { links, sessions }) {
    app.post('/auth/development', async (c) => {
      const form = await readForm(c);
      const [roles, actingFor] = [listOf(form.roles), listOf(form.actingFor)];
      await sessions.begin(c, { id: form.id, authenticatedBy: 'development-sign-in', roles, actingFor });
      return c.redirect(links.afterSignIn(c.req.query('next')), 303);
    });
  },
};

export function startDevInbox(
  parts: Omit<InboxParts, 'url' | 'sessionSecret'>,
  port?: number,
): Promise<LoopbackServer> {
  const load = async (url: string): Promise<Inbox> => {
    const { assembleInbox } = await import('../server/inbox/app.js');
    const sessionSecret = randomBytes(32).toString('hex');
    return assembleInbox({ ...parts, url, sessionSecret, freezeRoles: 'anyone' }, developmentSignIn);
  };
  return serveOnLoopback('inbox', load, port);
}
