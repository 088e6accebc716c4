const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;

export type Colour = keyof typeof COLOURS;
export type Paint = (colour: Colour, text: string) => string;

export interface Output {
  readonly isTTY?: boolean;
  readonly columns?: number;
  write(text: string): unknown;
}

type Environment = Readonly<Record<string, string | undefined>>;

/** Whether a person is watching, on a terminal that understands escape sequences. */
export function isInteractive(output: Output, env: Environment): boolean {
  return output.isTTY === true && env.TERM !== 'dumb';
}

export function painterFor(output: Output, env: Environment): Paint {
  return isInteractive(output, env) && !env.NO_COLOR
    ? (colour, text) => `\x1b[${COLOURS[colour]}m${text}\x1b[0m`
    : (_colour, text) => text;
}
