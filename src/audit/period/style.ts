/** What a period's report adds to the style of a run's. */
export const PERIOD_STYLE = `
:root { --done: #2f7d4f; --stopped: #8993a1; --open: #3d74c4; --unknown: #d98a00; }
main { max-width: 64rem; }
.done { --ink: var(--done); } .stopped { --ink: var(--stopped); } .open { --ink: var(--open); } .unknown { --ink: var(--unknown); }
.totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: 1rem 1.25rem; margin: 1.5rem 0; }
.totals strong { display: block; font-size: 1.75rem; line-height: 1.2; }
.totals dt i { display: inline-block; width: .7em; height: .7em; margin-right: .4em; }
.totals dd span { color: var(--muted); font-size: .85rem; }
.totals i, .bars i { background: var(--ink); print-color-adjust: exact; }
figure { margin: 0 0 1.5rem; break-inside: avoid; }
figcaption { margin-bottom: .9rem; color: var(--muted); }
.chart { display: flex; gap: .5rem; height: 11rem; margin-bottom: 2.25rem; color: var(--muted); font-size: .8rem; }
.axis { display: flex; flex-direction: column; justify-content: space-between; line-height: 0; text-align: right; white-space: nowrap; }
.bars { display: flex; flex: 1; border-block: 1px solid var(--line); background: linear-gradient(var(--line), var(--line)) center / 100% 1px no-repeat; }
.bars div { position: relative; display: flex; flex: 1; flex-direction: column-reverse; align-items: center; }
.bars i { width: 78%; max-width: 4rem; min-height: 2px; }
.bars span { position: absolute; top: calc(100% + .3rem); white-space: nowrap; }
.answers { grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .9rem; overflow-wrap: break-word; }
th { color: var(--muted); font-weight: 400; }
th, td { padding: .4rem .9rem .4rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
td { max-width: 20rem; } tr { break-inside: avoid; }
.figures :is(th, td):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums; }
time { white-space: nowrap; }
@media print { .scroll { overflow: visible; } }
`;
