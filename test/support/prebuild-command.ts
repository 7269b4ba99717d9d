import type { TestProject } from 'vitest/node';
import { prebuildCommand } from './prebuilt.js';

export default async function setup(project: TestProject) {
  await prebuildCommand();
  project.onTestsRerun(prebuildCommand);
}
