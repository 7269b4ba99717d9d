import { GuardedError } from '../../protocol/errors.js';
import { connectAsReviewer } from '../connect.js';
import type { Context } from '../context.js';
import { type ReviewFlags, report, voteOf } from './review.js';

interface ResolveFlags extends ReviewFlags {
  /** `true` when the flag has no value, and the reference is to be asked for. */
  done?: string | true;
  notDone?: boolean;
  corrects?: string;
}

export async function resolve(context: Context, runId: string, flags: ResolveFlags): Promise<void> {
  const { done, notDone, corrects } = flags;
  if (done === undefined && !notDone)
    throw new GuardedError('USAGE', "Give --done with the provider's reference, or --not-done.");
  const vote = voteOf(context, flags);
  const reference =
    done === true
      ? await context.terminal.ask(
          `The provider's reference for ${runId}:`,
          "Give the provider's reference after --done.",
        )
      : done;
  const { client, reviews } = await connectAsReviewer(context);
  const finding =
    reference === undefined
      ? ({ resolution: 'not_done' } as const)
      : ({ resolution: 'done', reference, corrects } as const);
  await report(context, client, reviews.resolve(runId, { ...vote, ...finding }));
}
