export const FREEZE_STYLE = `
.freezes { background: var(--bad-wash); color: var(--bad); }
.freezes p { padding: 0.45rem max(1rem, 50% - 32rem); }
/* A reason can be 1,000 characters long. The page of freezes has all of it. */
.freezes p { max-height: calc(4.5em + 0.45rem); overflow: hidden; }
.freezes p + p { border-top: 1px solid var(--line); }
.freezes a { color: inherit; }
.to-freezes { flex: none; padding: 0.4rem 0; }
label.tick { display: flex; align-items: center; gap: 0.5rem; }
label.tick input { width: 1.5rem; min-height: 1.5rem; margin: 0; }
`;
