import type { Selector } from '../util/selector.js';
export interface ApprovalRule {
  readonly name: string;
  readonly clusterSelector?: Selector;
}
