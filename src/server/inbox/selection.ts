// What can be selected in each list, and what can then be done with it.

import type { BulkDecision } from '../../client/bulk-checks.js';
import type { RunState } from '../../protocol/state.js';
import type { ListName, ListView } from './list-view.js';
import type { Listing, Row } from './lists.js';

/** As many as a person can still read on one page. */
export const MAX_SELECTED = 100;

export const LIST_DECISIONS: Record<ListName, BulkDecision[]> = {
  mine: ['approve', 'reject', 'cancel'],
  waiting: ['approve', 'reject', 'cancel'],
  ambiguous: ['done', 'not_done'],
  history: ['supersede'],
};

export function isSelectable(list: ListName, { state, operation }: Row): boolean {
  return list !== 'history' || (operation?.status === 'not_done' && operation.attempts.at(-1)?.id === state.id);
}

/** What "Select all" takes: the first matches on every page, or in History those of this page. */
export function selectAll({ list }: ListView, { rows, matches }: Listing): RunState[] {
  if (list !== 'history') return matches.slice(0, MAX_SELECTED);
  return rows.filter((row) => isSelectable(list, row)).map(({ state }) => state);
}
