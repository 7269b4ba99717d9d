import { assembleInbox } from '../../../src/server/inbox/app.js';
import { Person } from '../../support/person.js';

export const HOME = 'https://inbox.invalid';

/** An inbox with no server, and a way to be any reviewer in it. */
export function inboxWith(parts: object) {
  const inbox = assembleInbox({ url: HOME, sessionSecret: 's'.repeat(32), ...parts } as any, {
    prompt: () => '',
    route: (app, { sessions }) =>
      app.post('/auth/test', async (c) => {
        await sessions.begin(c, await c.req.json());
        return c.body(null);
      }),
  });
  return async (reviewer: object) => {
    const person = new Person(HOME, inbox);
    const { headers } = await person.send(`${HOME}/auth/test`, { method: 'POST', body: JSON.stringify(reviewer) });
    return Object.assign(person, { setCookie: headers.getSetCookie()[0] });
  };
}

/** What a list's page shows. */
export function listed({ text }: { text: string }) {
  const count = (list: string) =>
    Number(new RegExp(`id="count-${list}"[^>]*>([\\d,]+)`).exec(text)?.[1].replace(',', ''));
  return {
    ids: [...text.matchAll(/id="run-(.+?)"/g)].map(([, id]) => id),
    next: /rel="next" href="(.+?)"/.exec(text)?.[1].replaceAll('&amp;', '&'),
    counts: ['mine', 'waiting', 'ambiguous'].map(count),
  };
}
