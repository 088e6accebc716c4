/** Rows are grids, so that a narrow window can fold each into a card. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --line: #e1e4ea; --text: #191d24; --soft: #59626f;
  --red: #c01f2f; --violet: #8238b8; --amber: #8f5b00; --blue: #0b62c4; --green: #17753f;
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0e1116; --card: #161a21; --line: #2a303a; --text: #e7eaef; --soft: #9ba5b3;
    --red: #ff858b; --violet: #d0a2f7; --amber: #e9b44c; --blue: #74b4ff; --green: #5fcb8a;
  }
}
[data-state=Broken], .low { --tone: var(--red) }
[data-state=Unreachable] { --tone: var(--violet) }
[data-state=Due] { --tone: var(--amber) }
[data-state=Rotating] { --tone: var(--blue) }
[data-state=Unknown] { --tone: var(--text) }
[data-state=Skipped] { --tone: var(--soft) }
[data-state=Healthy] { --tone: var(--green) }

* { box-sizing: border-box; margin: 0 }
[hidden] { display: none !important }
:focus-visible { outline: 2px solid var(--blue); outline-offset: 2px }
body {
  max-width: 88rem; margin: auto; padding: 1.5rem clamp(.75rem, 3vw, 2rem) 3rem;
  background: var(--page); color: var(--text); overflow-wrap: anywhere;
  font: .875rem/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
h1 { margin: .75rem 0 .25rem; font-size: 1.75rem; line-height: 1.2; letter-spacing: -.02em }
b { font-weight: 600 }
small { display: block; font-size: .75rem }
small, output, th, time, .facts, .brand span, .reason span, #none { color: var(--soft) }
.brand { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 1rem }
.brand b { font-family: var(--mono) }

#filter, .states { display: flex; flex-wrap: wrap; align-items: center; gap: .5rem }
#filter { position: sticky; top: 0; z-index: 1; margin-top: .5rem; padding: .75rem 0; background: var(--page) }
button, input {
  padding: .4rem .75rem; border: 1px solid var(--line); border-radius: .5rem;
  background: var(--card); color: inherit; font: inherit;
}
button { cursor: pointer }
button b { color: var(--tone) }
button:hover { border-color: var(--tone) }
button[aria-pressed=true] { border-color: var(--tone); background: var(--tone) }
button[aria-pressed=true], button[aria-pressed=true] b { color: var(--card) }
input { flex: 1 1 12rem; min-width: 0 }
output { min-width: 4rem; text-align: right; white-space: nowrap }
#none { padding: 3rem; text-align: center }

table, thead, tbody { display: block }
table { margin-top: .25rem; border: 1px solid var(--line); border-radius: .625rem; background: var(--card) }
tr {
  display: grid; gap: .25rem 1.25rem; padding: .625rem 1rem;
  grid-template-columns: 6.75rem minmax(0, 1.1fr) minmax(0, 1fr) 12.5rem 6rem minmax(0, 3.2fr);
}
tbody tr { border-top: 1px solid var(--line) }
@media (scripting: enabled) { #filter[hidden] + table tr:nth-child(n + 50) { display: none } }
#more { display: block; margin: 1rem auto }
th, td { padding: 0; text-align: left }
th { font-size: .75rem; font-weight: 600 }
.state span {
  padding: .15rem .55rem; border-radius: 1rem; font-size: .75rem; font-weight: 600; white-space: nowrap;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 12%, transparent);
}
.life { padding: .1rem .75rem 0 0; font-size: .75rem }
.life time { float: right }
svg {
  display: block; width: 100%; height: .375rem; margin-top: .25rem; border-radius: 1rem;
  fill: var(--tone); background: color-mix(in srgb, var(--tone) 18%, transparent);
}
.steps span { margin-right: .25rem }
.steps i {
  display: inline-block; width: .5rem; height: .5rem; margin-right: .15rem;
  border: 1px solid var(--soft); border-radius: 50%;
}
.steps .done { border-color: var(--blue); background: var(--blue) }
.steps .next { border: 2px solid var(--blue) }
code { color: var(--tone); font: 600 .8125rem var(--mono) }
pre {
  margin-top: .375rem; padding: .5rem .625rem; border-radius: .375rem; background: var(--page);
  font: .75rem/1.5 var(--mono); white-space: pre-wrap;
}
.advice { margin-top: .25rem; padding-left: .5rem; border-left: 2px solid var(--tone) }

@media (max-width: 62rem) {
  #filter { position: static }
  thead, td:empty { display: none }
  tbody tr { grid-template-columns: minmax(0, 1fr) auto }
  tbody tr:first-child { border-top: 0 }
  .state { grid-area: 1 / 2; text-align: right }
  .name { grid-area: 1 / 1 }
  .cluster { grid-area: 2 / 1 }
  .steps { grid-area: 2 / 2; text-align: right }
  .life, .reason { grid-column: 1 / -1; padding: 0 }
}
`;
