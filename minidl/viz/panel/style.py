"""The panel's style sheet. Its colours are the theme's variables."""

from minidl.viz.theme import MONO

CSS = f"""
.md-source {{font:13px/1.6 {MONO}; color:var(--md-muted); display:flex; gap:14px}}
.md-source .md-code {{white-space:pre-wrap; overflow-wrap:anywhere; max-height:6.4em;
  overflow-y:auto}}
.md-source mark {{color:var(--md-text); padding:2px 3px; border-radius:4px}}
.md-source.md-forward mark {{background:var(--md-forward-fill)}}
.md-source.md-update mark {{background:var(--md-parameter-fill)}}
.md-source.md-backward mark {{background:var(--md-backward-fill)}}

.md-panel {{position:relative; color:var(--md-text)}}
.md-panel .md-heading {{margin-bottom:6px}}
.md-panel .md-heading::before {{content:""; float:right; width:180px; height:20px}}
.md-panel .md-heading > span {{margin-right:18px}}
.md-panel .md-formula {{font-size:15px; font-weight:600; overflow-wrap:anywhere;
  white-space:pre-wrap}}
.md-panel .md-where {{font-size:13px; font-weight:400}}
.md-panel .md-shapes {{display:inline-block; font:13px {MONO}}}
.md-panel .md-shapes mark {{color:inherit; background:var(--md-forward-fill); padding:1px 2px;
  border-bottom:2px solid var(--md-forward)}}
/* Too wide for the first line, but it can follow shapes that have dropped to the second. */
.md-panel .md-sentence {{display:inline-block; min-width:66%; font-size:13px;
  overflow-wrap:anywhere}}
.md-panel summary {{position:absolute; top:1px; right:0; font-size:13px; cursor:pointer;
  color:var(--md-forward)}}
.md-panel pre {{font:12px/1.45 {MONO}; margin:0 0 8px; padding:8px 10px; max-height:260px;
  overflow:auto; white-space:pre; border-radius:6px; color:var(--md-text);
  background:var(--md-card)}}

.md-panel .md-table {{display:flex; flex-wrap:wrap; align-items:center; gap:6px}}
.md-panel .md-term {{display:flex; align-items:center; gap:6px; max-width:100%; overflow-x:auto}}
.md-panel .md-sign {{font-size:17px; padding-bottom:20px; white-space:nowrap}}
.md-panel .md-figure {{display:flex; flex-direction:column; align-items:center}}
.md-panel svg {{display:block; flex:none; max-width:none}}
.md-panel .md-caption {{font-size:12px; line-height:16px; color:var(--md-muted); text-align:center;
  overflow-wrap:anywhere}}
.md-panel [data-pick], .md-panel [data-pick-at] {{cursor:pointer}}
.md-panel g[data-pick]:hover rect {{filter:brightness(.9)}}

.md-panel .md-why {{flex:1 1 225px; box-sizing:border-box; min-width:0; padding:8px 12px;
  border-radius:8px; background:var(--md-card); font-size:13px; overflow-wrap:anywhere}}
.md-panel .md-why > * + * {{margin-top:4px}}
/* Under the grids it has the whole width, so its lines run on. */
.md-panel .md-why {{container-type:inline-size}}
@container (min-width:850px) {{
  .md-panel .md-why > :not(.md-blocks) {{display:inline; margin-right:14px}}
}}
.md-panel .md-aside {{font-size:12px; color:var(--md-muted)}}
.md-panel .md-blocks {{overflow-x:auto}}
.md-panel .md-wrong {{color:var(--md-error)}}
"""
