// The logins that a kubeconfig's user spells out in its own fields.

import { MINUTE } from '../../../util/time.js';
import { fileDemand } from '../demand.js';
import { readContent } from '../files.js';
import { bearer, type CredentialProvider, type TokenLogin } from '../provider.js';

/** kubelet replaces a projected token well over a minute before it expires. */
const TOKEN_FILE_LIFETIME = MINUTE;

/** An anonymous user, or one with a client certificate alone. */
export const none: CredentialProvider<{ readonly kind: 'none' }> = {
  renewal: 'never',
  demands: () => [],
  identity: () => ({}),
};

export const token: CredentialProvider<TokenLogin> = {
  renewal: 'never',
  demands: () => [],
  identity: (login) => ({ authorization: bearer(login.token) }),
  storedToken: (login) => ({ text: login.token }),
};

export const tokenFile: CredentialProvider<{
  readonly kind: 'tokenFile';
  readonly file: string;
  /** The user's `token`, for as long as the file cannot be read. */
  readonly fallback?: string;
}> = {
  renewal: 'reread',
  demands: ({ file }) => [fileDemand(file, 'tokenFile')],
  async identity({ file, fallback }, { clock }) {
    const authorization = await readContent({ file }, 'tokenFile')
      .then(bearer)
      .catch((error: unknown) => {
        if (fallback === undefined) throw error;
        return bearer(fallback);
      });
    return { authorization, expiresAt: clock.now() + TOKEN_FILE_LIFETIME };
  },
  storedToken: ({ file }) => ({ file }),
};

export const basic: CredentialProvider<{
  readonly kind: 'basic';
  readonly username: string;
  readonly password: string;
}> = {
  renewal: 'never',
  demands: () => [],
  identity: ({ username, password }) => ({
    authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`,
  }),
};
