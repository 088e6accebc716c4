import { parseArgs, type ParseArgsConfig } from 'node:util';

export const TEXT = { type: 'string' } as const;

/** Undefined unless the arguments are this subcommand, with none but these flags. */
export function flagsOf(
  args: readonly string[],
  subcommand: string,
  options: ParseArgsConfig['options'] = {},
): Partial<Record<string, string>> | undefined {
  // To Go, -i=prod is the value "prod". To parseArgs it is "=prod".
  if (args.some((arg) => /^-\w=/.test(arg))) return undefined;
  try {
    const { values, positionals } = parseArgs({ args: [...args], options, allowPositionals: true });
    if (positionals.join(' ') !== subcommand) return undefined;
    return Object.fromEntries(Object.entries(values).map(([flag, value]) => [flag, String(value)]));
  } catch {
    return undefined;
  }
}
