/** The filter. It is kept in the address's fragment, so that a reload or a link restores it. */
export const SCRIPT = `
const filter = document.getElementById('filter');
if (filter) {
  const input = filter.querySelector('input');
  const buttons = [...filter.querySelectorAll('button')];
  const rows = [...document.querySelectorAll('tbody tr')].map((row) => ({ row, ...row.dataset }));
  const isPressed = (button) => button.getAttribute('aria-pressed') === 'true';
  const chosen = () => buttons.filter(isPressed).map((button) => button.dataset.state);

  function show() {
    const terms = input.value.toLowerCase().split(/\\s+/);
    const states = chosen();
    let shown = 0;
    for (const { row, state, words } of rows) {
      const wanted =
        (states.length === 0 || states.includes(state)) && terms.every((term) => words.includes(term));
      if (row.hidden === wanted) row.hidden = !wanted;
      if (wanted) shown++;
    }
    filter.querySelector('output').value =
      shown.toLocaleString('en') + ' of ' + rows.length.toLocaleString('en');
    document.getElementById('none').hidden = shown > 0;
  }

  function restore(fragment) {
    const saved = new URLSearchParams(fragment);
    input.value = saved.get('q') ?? '';
    for (const button of buttons)
      button.setAttribute('aria-pressed', saved.getAll('state').includes(button.dataset.state));
    show();
  }

  function changed() {
    show();
    const saved = new URLSearchParams(chosen().map((state) => ['state', state]));
    if (input.value) saved.set('q', input.value);
    history.replaceState(null, '', '#' + saved);
  }

  input.addEventListener('input', changed);
  for (const button of buttons)
    button.addEventListener('click', () => {
      button.setAttribute('aria-pressed', !isPressed(button));
      changed();
    });
  addEventListener('keydown', (event) => {
    if (event.key === '/' && event.target !== input) {
      event.preventDefault();
      input.focus();
    } else if (event.key === 'Escape') {
      restore('');
      changed();
    }
  });
  addEventListener('hashchange', () => restore(location.hash.slice(1)));
  restore(location.hash.slice(1));
  filter.hidden = false;
}
`;
