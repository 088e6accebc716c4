import type { Sources, World } from './content.js';
export function createSources(_world: World): Sources {
  return { content: () => Promise.reject(new Error('not built')) };
}
