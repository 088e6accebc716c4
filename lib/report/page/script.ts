/** The class of an element, and the text of each of its children. */
export type Block = readonly [kind: string, ...cells: string[]];

interface Item extends Readonly<Record<'row' | 'state' | 'cluster' | 'name', string>> {
  readonly expiry?: number | undefined;
  /** These three are places in `blocks`. */
  readonly words: number;
  readonly summary: readonly number[];
  readonly detail: readonly number[];
}

export interface PageData {
  readonly clusters: readonly string[];
  readonly blocks: readonly Block[];
  readonly results: readonly Item[];
}

/** The page gets its source text, so it must use nothing from outside itself. */
export function runPage(): void {
  const [BATCH, REFRESH, OLD] = [50, 15_000, 600_000];
  const { compare } = new Intl.Collator('en', { numeric: true });
  function find<T extends Element>(query: string, type: new () => T, root = document): T {
    const found = root.querySelector(query);
    if (found instanceof type) return found;
    throw new Error(`no ${query}`);
  }
  function make<K extends keyof HTMLElementTagNameMap>(
    tag: K,
    className: string,
    ...parts: (Node | string)[]
  ): HTMLElementTagNameMap[K] {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...parts);
    return element;
  }
  const [form, search] = [find('form', HTMLFormElement), find('[name=q]', HTMLInputElement)];
  const [picker, order] = [
    find('[name=cluster]', HTMLSelectElement),
    find('[name=sort]', HTMLSelectElement),
  ];
  const [rows, more, stale] = [
    find('#rows', HTMLElement),
    find('#more', HTMLElement),
    find('#stale', HTMLElement),
  ];
  const boxes = [...form.querySelectorAll<HTMLInputElement>('[name=state]')];
  const read: (text: string) => PageData = JSON.parse;
  let data = read(find('#data', HTMLElement).textContent);
  let limit = BATCH;
  const isLive = 'live' in document.body.dataset;

  const address = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
  function save(state: URLSearchParams): void {
    history.replaceState(null, '', `#${state.toString()}`);
    show();
  }

  function blockAt(place: number): HTMLElement {
    const [kind, ...cells] = data.blocks[place] ?? [''];
    if (kind !== 'command')
      return make('div', kind, ...cells.map((cell) => make('span', '', cell)));
    const [text, button] = [make('pre', '', ...cells), make('button', '', 'Copy')];
    button.id = `copy-${place}`;
    button.onclick = () => {
      getSelection()?.selectAllChildren(text);
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- navigator.clipboard needs HTTPS.
      button.textContent = document.execCommand('copy') ? 'Copied' : 'Selected';
    };
    return make('div', kind, text, button);
  }

  /** The address has `open=ROW:CLUSTER NAME` for each open row, with the result whose detail it shows. */
  function rowOf(items: readonly Item[], first: Item, open: readonly string[]): HTMLElement {
    const keyOf = ({ row, cluster, name }: Item): string => `${row}:${cluster} ${name}`;
    const distinct = (key: 'name' | 'cluster'): string[] => [
      ...new Set(items.map((each) => each[key])),
    ];
    function label(key: 'name' | 'cluster', most: number): string {
      const all = distinct(key);
      return (
        all.slice(0, most).join(', ') + (all.length > most ? ` and ${all.length - most} more` : '')
      );
    }
    const others = open.filter((key) => !key.startsWith(`${first.row}:`));
    const isOpen = others.length < open.length;
    const chosen = items.find((each) => open.includes(keyOf(each))) ?? first;
    function reopen(...keys: string[]): false {
      const state = address();
      state.delete('open');
      for (const key of [...others, ...keys].filter(Boolean)) state.append('open', key);
      if (!state.has('open')) state.set('open', '');
      save(state);
      return false;
    }
    const what = make(
      'div',
      'what',
      make('b', '', label('name', 1)),
      make('span', '', label('cluster', 2)),
    );
    const summary = make(
      'summary',
      '',
      make('span', 'state', first.state),
      what,
      ...chosen.summary.map(blockAt),
    );
    Object.assign(summary, {
      id: first.row,
      onclick: () => (isOpen ? reopen() : reopen(keyOf(first))),
    });
    const row = Object.assign(make('details', first.state, summary), { open: isOpen });
    if (!isOpen) return row;
    const hasNames = distinct('name').length > 1;
    const sorted = items.toSorted((a, b) => compare(a.cluster, b.cluster));
    const options = sorted.map(
      (each) =>
        new Option(
          `${each.cluster} ${hasNames ? each.name : ''}`,
          keyOf(each),
          each === chosen,
          each === chosen,
        ),
    );
    const member = Object.assign(make('select', '', ...options), {
      id: `${first.row}-in`,
      onchange: () => reopen(member.value),
    });
    const choice = items.length > 1 ? [make('label', '', 'As it is in ', member)] : [];
    row.append(make('div', 'detail', ...choice, ...chosen.detail.map(blockAt)));
    return row;
  }

  function show(): void {
    const state = address();
    const { q: query = '', cluster = '', sort = '' } = Object.fromEntries(state);
    const terms = (/webhook \\?"([^"\\]+)/.exec(query)?.[1] ?? query).toLowerCase().split(/\s+/);
    const matches = data.results.filter((each) => {
      const words = [each.cluster, each.name, each.state, data.blocks[each.words]?.slice(1)]
        .join(' ')
        .toLowerCase();
      return (!cluster || each.cluster === cluster) && terms.every((term) => words.includes(term));
    });
    const states = state.getAll('state');
    const wanted = matches.filter((each) => states.length === 0 || states.includes(each.state));
    if (sort === 'expiry') wanted.sort((a, b) => (a.expiry ?? 8e15) - (b.expiry ?? 8e15));
    if (sort === 'name' || sort === 'cluster') wanted.sort((a, b) => compare(a[sort], b[sort]));
    const groups = new Map<string, [Item, ...Item[]]>();
    for (const result of wanted) {
      const each = sort === 'cluster' ? { ...result, row: result.row + result.cluster } : result;
      if (!groups.get(each.row)?.push(each)) groups.set(each.row, [each]);
    }

    // A lone fault is open at once, with its command in view.
    const all = [...groups.values()];
    const faults = all.length === 1 ? all : all.filter(([first]) => first.state === 'Broken');
    const lone = faults.length === 1 ? faults.map(([first]) => `${first.row}:`) : [];
    const open = state.has('open') ? state.getAll('open') : lone;
    const focused = document.activeElement?.id;
    const made = all.slice(0, limit).map((items) => rowOf(items, items[0], open));
    rows.replaceChildren(...made);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });

    if (search.value !== query) search.value = query;
    const names = [...new Set(['', ...data.clusters, cluster])].sort(compare);
    if (picker.textContent !== `All clusters${names.join('')}`)
      picker.replaceChildren(...names.map((name) => new Option(name || 'All clusters', name)));
    [picker.value, order.value] = [cluster, sort];
    for (const box of boxes) {
      const { length } = matches.filter((each) => each.state === box.value);
      box.checked = states.includes(box.value);
      box.nextSibling?.replaceWith(make('b', '', String(length)));
      box.parentElement?.toggleAttribute('hidden', length === 0 && !box.checked);
    }
    find('output', HTMLElement).textContent =
      `${wanted.length} of ${data.results.length} results match.`;
    more.hidden = all.length <= limit;
  }

  function filtered(): void {
    const fields = [...new FormData(form)].flatMap(([key, value]) =>
      typeof value === 'string' && value ? [[key, value]] : [],
    );
    limit = BATCH;
    save(new URLSearchParams(fields));
    scrollTo(0, Math.min(scrollY, find('main', HTMLElement).offsetTop));
  }

  async function refresh(): Promise<void> {
    const reply = await fetch(location.origin + location.pathname, {
      signal: AbortSignal.timeout(REFRESH),
    });
    const page = new DOMParser().parseFromString(await reply.text(), 'text/html');
    // A list that someone has dropped down would close.
    if (rows.querySelector(':is(select:open)')) return;
    data = read(find('#data', HTMLElement, page).textContent);
    document.title = page.title;
    find('header', HTMLElement).replaceWith(find('header', HTMLElement, page));
    show();
  }

  async function tick(): Promise<void> {
    const time = find('time', HTMLElement).textContent;
    const [outcome] = await Promise.allSettled(isLive ? [refresh()] : []);
    stale.hidden = outcome ? outcome.status === 'fulfilled' : Date.now() - Date.parse(time) < OLD;
    stale.textContent = `${isLive ? 'certrotor does not answer.' : 'This page does not refresh.'} It shows how things stood at ${time}.`;
    setTimeout(() => void tick(), REFRESH);
  }

  Object.assign(form, { oninput: filtered, onsubmit: () => false, hidden: false });
  more.onclick = () => {
    const next = limit;
    limit += BATCH;
    show();
    rows.children[next]?.querySelector('summary')?.focus();
  };
  onhashchange = show;
  onkeydown = ({ key, target }) => {
    if (key === 'Escape') save(new URLSearchParams());
    if (key !== '/' || target === search) return true;
    search.focus();
    return false;
  };
  show();
  setTimeout(() => void tick(), isLive ? REFRESH : 0);
}
