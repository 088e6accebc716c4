/** PEM text, given inline or by the absolute path of its file. */
export type Pem = { readonly text: string } | { readonly file: string };

export type Environment = Readonly<Record<string, string | undefined>>;

/** A program that prints an `ExecCredential`. */
export interface ExecPlugin {
  readonly kind: 'exec';
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Environment;
  /** Present when the plugin asked to be told about the cluster. */
  readonly clusterInfo?: object;
}

/** A token for EKS, made in-process. It spends the process's own AWS identity. */
export interface EksLogin {
  readonly kind: 'eks';
  /** The cluster's name in EKS, which is signed into the token. */
  readonly cluster: string;
  /** Whose STS is used. Omitted: the process's own region. */
  readonly region?: string;
  /** Omitted: the process's own identity, as it is. */
  readonly roleArn?: string;
}

export type Login =
  | { readonly kind: 'none' }
  | { readonly kind: 'token'; readonly token: string }
  | { readonly kind: 'tokenFile'; readonly file: string }
  | { readonly kind: 'basic'; readonly username: string; readonly password: string }
  | EksLogin
  | ExecPlugin;

export interface Impersonation {
  readonly user: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/**
 * Where a cluster is and who we are there. It is plain data: no file has been read and no command
 * run, so whoever holds one can still decide whether to trust it.
 */
export interface Credentials {
  /** A URL, perhaps with a path prefix. */
  readonly server: string;
  /** Omitted: the system's roots. */
  readonly ca?: Pem;
  readonly serverName?: string;
  readonly insecureSkipTlsVerify?: boolean;
  readonly proxyUrl?: string;
  readonly client?: { readonly cert: Pem; readonly key: Pem };
  readonly login: Login;
  readonly impersonate?: Impersonation;
}

/** What is presented to the server at one moment. */
export interface Identity {
  /** The value of the Authorization header. */
  readonly authorization?: string;
  /** Takes the place of the client certificate in the credentials. */
  readonly client?: Credentials['client'];
  readonly expiresAt?: number;
}
