import { SECOND } from '../util/time.js';
import { oneLine } from '../util/words.js';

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

const ERASE_LINE = '\r\x1b[K';

/** One line that is rewritten in place, and leaves nothing behind. */
export interface StatusLine {
  /** The text is asked for again each second, so that a countdown runs. */
  show(text: () => string): void;
  clear(): void;
}

export function statusLine(terminal: Output): StatusLine {
  let timer: NodeJS.Timeout | undefined;
  return {
    show(text) {
      const draw = (): void => {
        // A line that wrapped could not be erased. A terminal of unknown size reports 0 columns.
        const room = (terminal.columns || 80) - 1;
        terminal.write(ERASE_LINE + oneLine(text()).slice(0, room));
      };
      clearInterval(timer);
      timer = setInterval(draw, SECOND);
      draw();
    },
    clear() {
      if (timer) terminal.write(ERASE_LINE);
      clearInterval(timer);
      timer = undefined;
    },
  };
}
