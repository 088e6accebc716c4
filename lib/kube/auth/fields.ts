// The fields of a kubeconfig's entries that certrotor reads. Like kubectl, it ignores any other.

import { z } from 'zod';
import { entryName } from './kubeconfig.js';

/** Tools that write kubeconfigs spell "not set" as null or as an empty string. */
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);

const flag = z.boolean().nullish();
const items = z.array(z.string()).nullish();

/** Base64, or the list of numbers that some Go programs write for bytes. */
const bytes = z.array(z.coerce.number().int().min(0).max(255));
const data = z.preprocess((value) => {
  const numbers = bytes.safeParse(value).data;
  return numbers ? Buffer.from(numbers).toString('base64') : value;
}, text);

const MAX_DEPTH = 100;
const isWithin = (depth: number, value: unknown): boolean =>
  typeof value !== 'object' ||
  value === null ||
  (depth > 0 && Object.values(value).every((each) => isWithin(depth - 1, each)));
const extension = z.unknown().refine((value) => isWithin(MAX_DEPTH, value), 'is nested too deeply');

export const contextSchema = z.object({ cluster: entryName, user: entryName.nullish() });

export const clusterSchema = z.object({
  server: z.string().min(1),
  'certificate-authority': text,
  'certificate-authority-data': data,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: z.array(z.object({ name: z.string(), extension: extension.optional() })).nullish(),
});

const execSchema = z.object({
  apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
  command: z.string().min(1),
  args: items,
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  provideClusterInfo: flag,
  interactiveMode: text,
  installHint: text,
});

const oidcSchema = z.object({
  'id-token': text,
  'refresh-token': text,
  'idp-issuer-url': text,
  'idp-certificate-authority': text,
  'idp-certificate-authority-data': text,
  'client-id': text,
  'client-secret': text,
});

export const userSchema = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': data,
  'client-key': text,
  'client-key-data': data,
  exec: execSchema.nullish(),
  'auth-provider': z.object({ name: z.string(), config: oidcSchema.nullish() }).nullish(),
  as: text,
  'as-uid': text,
  'as-groups': items,
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});

export type ClusterFields = z.infer<typeof clusterSchema>;
export type UserFields = z.infer<typeof userSchema>;
export type ExecFields = z.infer<typeof execSchema>;
export type OidcFields = z.infer<typeof oidcSchema>;
