import { SECOND } from '../util/time.js';
import { oneLine } from '../util/words.js';
import type { Output } from './terminal.js';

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
