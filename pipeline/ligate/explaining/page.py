"""An explanation as one HTML page, which needs no script and no network."""

import itertools
from html import escape

from ligate.explaining.story import Explanation
from ligate.explaining.text import sections

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 1.5em auto; max-width: 62em; padding: 0 1em; color: #1c2430 }
h1 { font-size: 1.4em } h2 { font-size: 1.05em; margin: 1.2em 0 .2em } h3 { font-size: .9em; margin: .9em 0 .2em }
p { margin: .15em 0; overflow-wrap: anywhere }
.verdict { padding: .6em .9em; border-left: 4px solid #b3541e; background: #fbf0e8 }
.verdict.called { border-color: #1f7a4d; background: #e9f6ef }
.picture { overflow-x: auto }
.rows { font: 13px/1.15 ui-monospace, monospace; white-space: pre; width: max-content;
  background: linear-gradient(#ffe98a, #ffe98a) no-repeat calc(var(--site) * 1ch) 0 / 1ch 100% }
.rows div { color: #8a94a3 } .rows .haplotype, .rows .reference { color: #1c2430; border-bottom: 1px solid #c9d0da }
.rows b { color: #fff } .A { background: #1f7a4d } .C { background: #2458b3 } .G { background: #a86400 }
.T { background: #b32d2d } .other { background: #333 } .inserted { box-shadow: inset -3px 0 #8b2fc9 }
"""
_KEY = "Dots match the reference, dashes are deleted, and a purple edge is an insertion. Point at a read for its name."


def render_page(story: Explanation) -> str:
    site = escape(f"{story.contig}:{story.position}")
    reference = f'<div class="reference">{escape(story.reference)}</div>'
    picture = [f'<h3>The reference, from {story.picture_start}</h3><div class="rows">{reference}</div>']
    for group in story.picture:
        rows = [_row("the haplotype", group.haplotype, "haplotype")] if group.haplotype else []
        rows += [_row(name, cells) for name, cells in group.reads]
        picture.append(
            f'<h3>{escape(group.title)} ({len(group.reads)} shown)</h3><div class="rows">{"".join(rows)}</div>'
        )
    steps = (
        f"<h2>{heading}</h2>{''.join(f'<p>{escape(line)}</p>' for line in lines)}"
        for heading, lines in sections(story).items()
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{site}</title><style>{_STYLE}</style></head>
<body style="--site: {story.position - story.picture_start}"><h1>{site}</h1>
<p class="verdict{" called" * story.called}">{escape(story.verdict)}</p>
{"".join(steps)}
<h2>The reads, by haplotype</h2><p>{_KEY}</p><div class="picture">{"".join(picture)}</div>
</body></html>
"""


def _row(name: str, cells: list[str], kind: str = "read") -> str:
    drawn = "".join(_cell(cell) * len(list(run)) for cell, run in itertools.groupby(cells))
    return f'<div class="{kind}" title="{escape(name)}">{drawn}</div>'


def _cell(cell: str) -> str:
    base, inserted = cell[:1] or " ", cell[1:]
    drawn = base if base in ". " else f'<b class="{base if base in "ACGT" else "other"}">{escape(base)}</b>'
    return f'<span class="inserted" title="+{escape(inserted)}">{drawn}</span>' if inserted else drawn
