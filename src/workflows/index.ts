export { guardedAction, guardedAmendment } from './guarded-action.js';
export { guardedAlert, guardedOutcomeReport, guardedTransition } from './side-workflows.js';
export { guardedWitness } from './witness.js';
