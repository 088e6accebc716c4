// What Kubernetes takes as a name.

export const MAX_LABEL = 63;
export const MAX_NAME = 253;
const WORD = /^[a-z\d]([a-z\d-]*[a-z\d])?$/;

/** A namespace's, a Service's, or one part of a host's. */
export function isLabel(text: string): boolean {
  return text.length <= MAX_LABEL && WORD.test(text);
}

export function isObjectName(text: string): boolean {
  return text.length <= MAX_NAME && text.split('.').every((part) => WORD.test(part));
}

/** What the API server's error names: the host that it dialled or, before that, the webhook. */
export const IN_ERROR = /^[^]*(?:https:\/\/|webhook \\?")([^\s/:"\\]+)/;
