import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { excuse } from '../programs/obtain.js';
import { temporaryFolder } from '../programs/processes.js';
import { buildImages } from './images.js';

/** Where there can be no node, each file finds that out for itself and is skipped by name. */
export async function setup(project: TestProject): Promise<void> {
  const images = join(temporaryFolder(), 'images.tar');
  await buildImages(images).catch(excuse);
  project.provide('images', images);
}
