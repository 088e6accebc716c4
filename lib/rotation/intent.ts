/** What a person asked for, on top of keeping the certificate valid. */
export type Intent =
  | { readonly kind: 'rotate'; readonly scope: 'leaf' | 'ca'; readonly requestId: string }
  | { readonly kind: 'retire'; readonly force: boolean };
