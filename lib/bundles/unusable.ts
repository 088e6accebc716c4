import type { Problem } from './content.js';

/** Why a bundle's content cannot be told, or is not all that was asked for. */
export type SourceReason =
  | 'SourceMissing'
  | 'SourceCorrupt'
  | 'SourceHoldsKey'
  | 'SourceUnreachable'
  | 'SourceTooLarge'
  | 'BundleEmpty'
  | 'BundleTooLarge'
  | 'UnconstrainedCA';

/** Ends the work on one bundle's content. Its message never quotes a source. */
export class Unusable extends Error {
  override readonly name = 'Unusable';

  constructor(
    readonly reason: SourceReason,
    message: string,
  ) {
    super(message);
  }

  get problem(): Problem {
    const state = this.reason === 'SourceUnreachable' ? 'Unreachable' : 'Broken';
    return { state, reason: this.reason, message: this.message };
  }
}
