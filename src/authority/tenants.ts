import type { Reviewer } from '../protocol/request.js';

/** Whether a run for `actingFor` is within the reviewer's tenants. A run that names none is within nobody's list. */
export function maySee(reviewer: Pick<Reviewer, 'actingFor'>, actingFor: string | undefined): boolean {
  return reviewer.actingFor === undefined || (actingFor !== undefined && reviewer.actingFor.includes(actingFor));
}
