import type { Inbox } from 'guarded-actions/server';

/** Someone with a cookie jar and no browser. With `inbox`, their requests for the inbox go to that host of it. */
export class Person {
  readonly cookies = new Map<string, string>();
  csrfToken = '';

  constructor(
    private readonly home: string,
    private readonly inbox?: Inbox,
  ) {}

  /** Signed in to the local stack's inbox. */
  static async inDevelopment(home: string, id: string) {
    const person = new Person(home);
    await person.post(`${home}/auth/development`, { id, roles: '' }, { origin: home });
    return person.readToken();
  }

  at(inbox: Inbox) {
    return Object.assign(new Person(this.home, inbox), { cookies: this.cookies, csrfToken: this.csrfToken });
  }

  async send(url: string, init: RequestInit = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join('=')).join('; ');
    const request = new Request(url, { ...init, redirect: 'manual', headers: { cookie, ...init.headers } });
    const response = await (this.inbox && url.startsWith(this.home) ? this.inbox.fetch(request) : fetch(request));
    for (const line of response.headers.getSetCookie()) {
      const [, name = '', value] = /^([^=]+)=([^;]*)/.exec(line) ?? [];
      if (value) this.cookies.set(name, value);
      else this.cookies.delete(name);
    }
    const { status, headers } = response;
    const location = headers.has('location') ? new URL(headers.get('location') ?? '', url).href : '';
    return { status, headers, location, text: await response.text() };
  }

  post(url: string, fields: object, headers: Record<string, string> = {}) {
    const body = new URLSearchParams({ csrfToken: this.csrfToken, ...fields });
    return this.send(url, { method: 'POST', body, headers });
  }

  decide({ url, argsDigest }: { url: string; argsDigest: string }, decision: string, fields = {}, headers = {}) {
    return this.post(`${url}/decision`, { argsDigest, decision, ...fields }, headers);
  }

  /** Goes through the provider, and returns the address to which it sends the person back. */
  async callbackFor(account: string, query = '') {
    let url = `${this.home}/auth/start${query}`;
    while (!url.includes('/auth/callback?'))
      url = (await this.send(url.includes('/interaction/') ? `${url}?account=${account}` : url)).location;
    return url;
  }

  async signIn(account: string) {
    await this.send(await this.callbackFor(account));
    return this.readToken();
  }

  async readToken() {
    const { text } = await this.send(`${this.home}/runs/none:none`);
    this.csrfToken = /name="csrfToken" value="([^"]+)"/.exec(text)?.[1] ?? '';
    return this;
  }
}
