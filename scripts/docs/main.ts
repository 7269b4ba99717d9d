// `npm run docs` rewrites the parts of the docs that are made from the code. A unit test fails while one is stale.

import { writeFileSync } from 'node:fs';
import { GENERATED_PAGES, renderPage } from './pages.js';

for (const page of GENERATED_PAGES) writeFileSync(page.path, renderPage(page));
