// Writes the verifier's HTML page into a folder (`src` or `dist`).
import { writeFileSync } from 'node:fs';
import { buildVerifierPage } from './verifier-page.js';

writeFileSync(new URL(`../${process.argv[2] ?? 'src'}/verifier.html`, import.meta.url), await buildVerifierPage());
