/** @jsxRuntime automatic @jsxImportSource hono/jsx */
import * as openid from 'openid-client';
import { GuardedError } from '../../protocol/errors.js';
import { identityOf } from './claims.js';
import { discoverProvider, fetchClaims } from './oidc-client.js';
import type { OidcOptions } from './options.js';
import type { SignIn, Site, VisitContext } from './site.js';

const SIGN_IN_LIFETIME_MS = 10 * 60_000;
/** Where the latest sign-in was to lead. It outlasts the attempt, so that one that took too long keeps its link. */
const LINK = { cookie: 'link', lifetimeMs: 24 * 3600 * 1000 };

/** A sign-in under way. Its cookie is named after its `state`, so that several tabs can sign in at once. */
interface Attempt {
  verifier: string;
  nonce: string;
  next: string;
  expiresAtMs: number;
}

/** The authorization code flow with PKCE. */
export function oidcSignIn(options: OidcOptions): SignIn {
  const { issuer, scope = 'openid profile email' } = options;
  let discovered: openid.Configuration | undefined;
  const provider = async (): Promise<openid.Configuration> => {
    discovered ??= await discoverProvider(options);
    return discovered;
  };
  const callbackUrlOf = ({ links }: Site): string => links.origin + links.to('/auth/callback');

  async function start(c: VisitContext, site: Site): Promise<Response> {
    const [state, nonce, verifier] = [openid.randomState(), openid.randomNonce(), openid.randomPKCECodeVerifier()];
    const url = openid.buildAuthorizationUrl(await provider(), {
      redirect_uri: callbackUrlOf(site),
      scope,
      state,
      nonce,
      code_challenge: await openid.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      ...(c.req.query('afresh') ? { prompt: 'login' } : {}),
    });
    const next = site.links.afterSignIn(c.req.query('next'));
    const attempt: Attempt = { verifier, nonce, next, expiresAtMs: Date.now() + SIGN_IN_LIFETIME_MS };
    await site.cookies.set(c, `sign-in-${state}`, attempt, SIGN_IN_LIFETIME_MS);
    await site.cookies.set(c, LINK.cookie, { next }, LINK.lifetimeMs);
    return c.redirect(url, 303);
  }

  async function finish(c: VisitContext, site: Site): Promise<Response> {
    // A link checker's HEAD must not use up the code.
    if (c.req.method === 'HEAD') return c.body(null, 204);
    const { search, searchParams } = new URL(c.req.url);
    const state = searchParams.get('state') ?? '';
    const attempt = await site.cookies.get<Attempt>(c, `sign-in-${state}`);
    c.set('next', (attempt ?? (await site.cookies.get<Pick<Attempt, 'next'>>(c, LINK.cookie)))?.next);
    if (!attempt || Date.now() >= attempt.expiresAtMs) {
      throw new GuardedError('UNAUTHENTICATED', 'That sign-in took too long, or began in another browser. Try again.');
    }
    site.cookies.clear(c, `sign-in-${state}`);
    // The person declined, or the provider keeps them out. Neither is a fault to log.
    if (searchParams.get('error') === 'access_denied')
      throw new GuardedError('UNAUTHENTICATED', 'Your provider did not sign you in (access_denied). Try again.');

    // These failures get a status below 500, which is not logged by itself, and yet only an admin can mend them.
    const logAndThrow = (error: unknown): never => {
      if (error instanceof GuardedError) site.log(error);
      throw error;
    };
    const checks = { pkceCodeVerifier: attempt.verifier, expectedNonce: attempt.nonce, expectedState: state };
    const callbackUrl = new URL(callbackUrlOf(site) + search);
    const claims = await fetchClaims(await provider(), options, callbackUrl, checks).catch(logAndThrow);
    const { reviewer, ...header } = identityOf(claims, options, site.log);
    await site.sessions.begin(c, reviewer, header).catch(logAndThrow);
    site.cookies.clear(c, LINK.cookie);
    return c.redirect(attempt.next, 303);
  }

  return {
    tenantsClaim: options.tenantsClaim,
    // This is a link, because the page's `form-action` policy would block a form's redirect to the provider.
    prompt: ({ links }, next, afresh) => (
      <a class="button primary" href={links.to('/auth/start', { next, afresh: afresh ? '1' : undefined })}>
        Sign in with {new URL(issuer).host}
      </a>
    ),
    route(app, site) {
      app.get('/auth/start', (c) => start(c, site));
      app.get('/auth/callback', (c) => finish(c, site));
    },
  };
}
