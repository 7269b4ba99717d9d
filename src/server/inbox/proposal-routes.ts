import type { RunDetails } from '../../protocol/state.js';
import { takeDraft } from './drafts.js';
import { readOwnForm } from './forms.js';
import { editableJson, proposalPage } from './pages/proposal.js';
import { MAX_PROPOSAL_BYTES, readProposal, whyNoProposal } from './proposals.js';
import type { App } from './site.js';
import { statusOf } from './statuses.js';

export function routeProposals(app: App): void {
  app.get('/runs/:id/proposal', async (c) => {
    const { visit } = c.var;
    const details = await visit.client.get(c.req.param('id')).details();
    const { state, request } = details;
    const refusal = whyNoProposal(visit, state);
    if (refusal) throw refusal;
    const draft = await takeDraft(c, visit);
    const form = { argsDigest: state.argsDigest, args: editableJson(request.args), ...draft };
    return c.html(proposalPage(visit, state.id, { form, details, isDraft: draft !== undefined }));
  });

  app.post('/runs/:id/proposal', async (c) => {
    const [{ visit }, runId, form] = [c.var, c.req.param('id'), await readOwnForm(c, MAX_PROPOSAL_BYTES)];
    // The page can be made from the form alone, so that the edit survives whatever has failed.
    const readDetails = (): Promise<RunDetails | undefined> =>
      visit.client
        .get(runId)
        .details()
        .catch(() => undefined);
    try {
      const proposal = readProposal(visit, runId, form);
      if (!form.preview) return c.redirect(visit.links.run((await visit.reviews.correct(...proposal)).id), 303);
      const preview = await visit.reviews.previewCorrection(...proposal);
      return c.html(proposalPage(visit, runId, { form, preview, details: await readDetails() }));
    } catch (error) {
      const problem = visit.explain(error);
      const details = problem.code === 'WORKER_UNAVAILABLE' ? undefined : await readDetails();
      return c.html(proposalPage(visit, runId, { form, problem, details }), statusOf(problem));
    }
  });
}
