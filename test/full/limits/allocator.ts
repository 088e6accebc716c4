// Keeps replacing objects that live for a while, and prints the young generation's largest half in MiB.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { getHeapSpaceStatistics } from 'node:v8';
import { tuneHeap } from '../../../functions/cli/heap.js';

const MEBIBYTE = 1024 * 1024;
tuneHeap({ growth: 30, semiSpace: Number(process.argv[2]) * MEBIBYTE });

const alive: object[] = [];
let largest = 0;
for (let turn = 0; turn < 2000; turn++) {
  alive[turn % 200] = Array.from({ length: 1000 }, (_, index) => ({ turn, index }));
  await nextTurn();
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')!;
  largest = Math.max(largest, young.space_used_size + young.space_available_size);
}
console.log(Math.round(largest / MEBIBYTE));
