import { randomBytes } from 'node:crypto';
import type { Context } from 'hono';
import { parseOrThrow } from '../../action/parse.js';
import { scopedReviewerSchema } from '../../action/schemas.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Reviewer } from '../../protocol/request.js';
import type { SealedCookies } from './sealed-cookies.js';

/** What the top of each page shows about a session. Nothing is decided by it. */
export interface SessionHeader {
  name?: string;
  /** Why the person's roles are unknown. */
  warning?: string;
}

export interface Session extends SessionHeader {
  reviewer: Reviewer;
  csrfToken: string;
  expiresAtMs: number;
  /** The claim from which the reviewer's tenants were read. */
  tenantsClaim?: string;
}

const COOKIE = 'session';
// The browser keeps the cookie past its expiry, so that the page can say why it asks for a new sign-in.
const KEPT_AFTER_EXPIRY_MS = 24 * 3600 * 1000;

export class Sessions {
  constructor(
    private readonly cookies: SealedCookies,
    private readonly lifetimeMs: number,
    private readonly tenantsClaim?: string,
  ) {}

  async begin(c: Context, identity: unknown, header: SessionHeader = {}): Promise<void> {
    const session: Session = {
      reviewer: parseOrThrow(scopedReviewerSchema, identity, 'FORBIDDEN', 'Your identity'),
      ...header,
      csrfToken: randomBytes(24).toString('base64url'),
      expiresAtMs: Date.now() + this.lifetimeMs,
      tenantsClaim: this.tenantsClaim,
    };
    await this.cookies.set(c, COOKIE, session, this.lifetimeMs + KEPT_AFTER_EXPIRY_MS);
  }

  async require(c: Context): Promise<Session> {
    const session = await this.cookies.get<Session>(c, COOKIE);
    // A session from before the host limited people to tenants would still see them all.
    if (session && Date.now() < session.expiresAtMs && session.tenantsClaim === this.tenantsClaim) return session;
    if (session) throw new GuardedError('SESSION_EXPIRED', 'Your session has expired. Sign in again.');
    if (/^bearer /i.test(c.req.header('authorization') ?? '')) {
      throw new GuardedError('FORBIDDEN', 'A service token cannot review. Only a person who has signed in can.');
    }
    throw new GuardedError('UNAUTHENTICATED', 'Sign in to review requests.');
  }

  end(c: Context): void {
    this.cookies.clear(c, COOKIE);
  }
}
